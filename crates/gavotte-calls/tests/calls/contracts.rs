use std::{cell::Cell, future::ready};

use gavotte_calls::{
    Invariants, Outcome, Policy, Refined,
    refine::{And, Between, MaxChars, NonEmpty, Or},
};

use crate::Plain;

#[test]
fn a_policy_reports_every_violation_with_its_path() {
    struct Order {
        name: String,
        lines: Vec<Line>,
    }
    struct Line {
        count: u64,
    }
    let line = Policy::new().field("count", |l: &Line| &l.count, Policy::of::<Between<1, 9>>());
    let policy = Policy::new()
        .field("name", |o: &Order| &o.name, Policy::of::<NonEmpty>())
        .each("lines", |o| &o.lines, line)
        .rule("lines", "must be at most two", |o| o.lines.len() <= 2);

    let lines = [0, 9, u64::MAX].map(|count| Line { count }).into();
    assert_eq!(
        policy.check(&Order { name: String::new(), lines }).unwrap_err().to_string(),
        "name must not be empty; lines[0].count must be between 1 and 9; \
         lines[2].count must be between 1 and 9; lines must be at most two"
    );
    assert_eq!(policy.check(&Order { name: "a".into(), lines: vec![Line { count: 1 }] }), Ok(()));
}

#[test]
fn a_refined_value_exists_only_past_its_predicate() {
    type Code = Refined<String, And<NonEmpty, MaxChars<2>>>;
    type Floor = Refined<i8, Or<Between<-2, -1>, Between<1, 9>>>;

    assert_eq!(Code::new("éé".into()).unwrap().into_inner(), "éé");
    assert!(Code::new(String::new()).is_err() && Code::new("abc".into()).is_err());
    assert_eq!([-2, 0, 9].map(|floor| Floor::new(floor).is_ok()), [true, false, true]);
    assert_eq!(serde_json::to_string(&serde_json::from_str::<Floor>("3").unwrap()).unwrap(), "3");
    let error = serde_json::from_str::<Floor>("0").unwrap_err().to_string();
    assert!(error.contains("either be between -2 and -1 or be between 1 and 9"), "{error}");
}

#[tokio::test]
async fn invariants_stop_a_call_before_it_and_doubt_it_after() {
    let invariants = Invariants::new("ledger", Policy::of::<Between<0, 100>>()).across(
        "",
        "must not shrink",
        |before: &i32, after| after >= before,
    );
    let scenarios = [
        ("both hold", [Ok(1), Ok(2)], "done", true),
        ("broken before", [Ok(-1), Ok(2)], "rejected", false),
        ("unreadable before", [Err("down"), Ok(2)], "retry", false),
        ("broken after", [Ok(1), Ok(101)], "unknown", true),
        ("broken across", [Ok(2), Ok(1)], "unknown", true),
        ("unreadable after", [Ok(1), Err("down")], "unknown", true),
    ];
    for (name, states, kind, calls) in scenarios {
        let called = Cell::new(false);
        let call = async {
            called.set(true);
            Outcome::Done(1)
        };
        let outcome: Plain =
            invariants.around(|| ready(states[usize::from(called.get())]), call).await;
        assert_eq!((outcome.kind(), called.get()), (kind, calls), "{name}");
    }
}
