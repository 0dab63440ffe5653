//! The nine rules, as tables of a record and what the saga then comes to.

use gavotte_protocol::Timestamp;
use gavotte_protocol::fold::{Change, Duty, Saga, Stop};
use gavotte_protocol::record::{Run, Slot};

use crate::support::{contract, envelope, slot};

const CHAIN: &[&str] = &["a undo", "b <a undo", "c <b undo"];
const PIVOT: &[&str] = &["a undo", "p <a pivot", "z <p"];
const WIDE: &[&str] = &["a undo", "e <a undo optional for_each=A.items", "z <e undo"];

/// The state, then each slot's work: `stop` is a run after an abort, and `ask` one with a request.
fn describe(saga: &Saga) -> String {
    let mut words = vec![format!("{:?}", saga.state())];
    for (id, step) in saga.contract().numbered() {
        for (item, state) in (0..).zip(saga.step(id).items()) {
            let work = match saga.due(Slot { step: id, item }).map(|due| (due.duty, due.stop)) {
                None if state.stuck => "stuck",
                None => continue,
                Some((Duty::Undo, _)) => "undo",
                Some((_, Stop::No)) => "run",
                Some((_, Stop::Requested)) => "ask",
                Some((_, Stop::Aborted)) => "stop",
            };
            let item = step.for_each.as_ref().map_or(String::new(), |_| format!(".{item}"));
            let round = if state.round > 0 { format!("@{}", state.round) } else { String::new() };
            words.push(format!("{work}:{}{item}{round}", step.name));
        }
    }
    words.extend(saga.is_closed().then(|| "closed".to_owned()));
    words.join(" ")
}

/// Each line is `record -> result`, or a record that only has to apply. The first is `started`.
#[track_caller]
fn table(steps: &[&str], lines: &str) {
    let contract = contract(steps);
    let mut saga: Option<Saga> = None;
    for line in lines.split(['\n', ';']).map(str::trim) {
        let (record, expected) = line.split_once(" -> ").unwrap_or((line, ""));
        let record = envelope(&contract, Run::default(), record);
        let change = saga.as_mut().map(|saga| saga.apply(&record, Timestamp(0)));
        let saga = saga.get_or_insert_with(|| Saga::start(contract.clone(), &record, Timestamp(0)));
        match change {
            Some(Change::Ignored) => assert_eq!("ignored", expected, "{line}"),
            _ if expected.is_empty() => {}
            _ => assert_eq!(describe(saga), expected, "{line}"),
        }
    }
}

#[test]
fn rule_1_a_record_that_does_not_apply_is_ignored() {
    table(
        CHAIN,
        "started -> Running run:a
         started -> ignored
         done b -> ignored
         done a.1 -> ignored
         done -> ignored
         timeout b -> ignored
         retry a -> ignored
         done a -> Running run:b
         done a -> ignored
         timeout a -> ignored
         undone a -> ignored
         done b; done c -> Completed closed
         cancel -> ignored",
    );
}

#[test]
fn rule_2_a_step_is_ready_when_its_parents_have_passed() {
    let join = &["j <a <b undo", "a undo", "b undo optional"];
    table(
        join,
        "started -> Running run:a run:b
         done a -> Running run:b
         skipped b -> Running run:j",
    );
    table(
        join,
        "started; done a; cancel
         skipped b -> Compensating undo:a
         done j -> ignored",
    );
}

#[test]
fn rule_3_a_ready_step_gets_one_verdict() {
    let verdicts = ["done", "skipped", "failed", "in_doubt", "withdrawn"];
    for (first, second) in verdicts.iter().flat_map(|a| verdicts.map(|b| (a, b))) {
        table(
            &["a undo optional", "b undo"],
            &format!("started; {first} a; {second} a -> ignored"),
        );
    }
    table(CHAIN, "started; skipped a -> ignored");
    table(CHAIN, "started; cancel -> Compensating stop:a; withdrawn a -> Compensated closed");
}

#[test]
fn rule_4_the_first_bad_news_aborts() {
    for (news, result) in [
        ("failed b", "Compensating undo:a"),
        ("withdrawn b", "Compensating undo:a"),
        ("in_doubt b", "Compensating undo:b"),
        ("timeout b", "Compensating undo:a stop:b"),
        ("cancel", "Compensating stop:b"),
    ] {
        table(CHAIN, &format!("started; done a; {news} -> {result}; cancel -> ignored"));
    }
    table(
        CHAIN,
        "started; done a; cancel
         timeout b -> Compensating undo:a stop:b
         timeout b -> ignored",
    );
    table(PIVOT, "started; cancel -> Compensating stop:a");
    table(PIVOT, "started; done a; failed p -> Compensating undo:a");
}

#[test]
fn rule_5_a_ready_pivot_decides() {
    for request in ["cancel", "timeout p"] {
        let asked = format!("started; done a; {request} -> Running ask:p; {request} -> ignored");
        table(PIVOT, &format!("{asked}; withdrawn p -> Compensating undo:a"));
        table(PIVOT, &format!("{asked}; done p -> Finishing run:z"));
    }
    table(
        PIVOT,
        "started; done a
         in_doubt p -> ignored
         done p -> Finishing run:z
         cancel -> ignored
         timeout z -> ignored
         failed z -> ignored
         withdrawn z -> ignored
         in_doubt z -> ignored
         done z -> Completed closed",
    );
    table(&["p pivot optional", "z <p"], "started; skipped p -> Finishing run:z");
}

#[test]
fn rule_6_undo_runs_in_reverse_order() {
    table(
        CHAIN,
        "started; done a; done b
         in_doubt c -> Compensating undo:c
         undone b -> ignored
         undone c -> Compensating undo:b
         undone c -> ignored
         undone b -> Compensating undo:a",
    );
    table(
        &["a undo", "b <a undo=none", "c <b undo"],
        "started; done a; done b
         cancel -> Compensating stop:c
         done c -> Compensating undo:c
         undone c -> Compensating undo:a",
    );
    table(
        CHAIN,
        "started; done a; done b
         timeout c -> Compensating undo:b stop:c
         done c -> Compensating undo:b undo:c
         undone b -> Compensating undo:a undo:c
         undone a; undone c -> Compensated closed",
    );
}

#[test]
fn rule_7_stuck_work_waits_for_its_next_round() {
    table(
        PIVOT,
        "started; stuck a -> ignored
         done a; done p; stuck z @1 -> ignored
         stuck z -> Finishing stuck:z
         done z -> ignored
         retry z @1 -> ignored
         retry z -> Finishing run:z@1
         stuck z -> ignored
         resolve z @1 =done -> ignored
         stuck z @1 -> Finishing stuck:z@1
         retry z -> ignored
         resolve z =done -> ignored
         resolve z @1 =failed -> ignored
         resolve z @1 =done -> Completed closed",
    );
    table(
        PIVOT,
        "started; done a; stuck p -> Running stuck:p
         resolve p =undone -> ignored
         resolve p =failed -> Compensating undo:a
         stuck a -> Compensating stuck:a
         undone a -> ignored
         resolve a =done -> ignored
         resolve a =undone -> Compensated closed",
    );
}

/// Or pending work, which is stuck at its deadline, would stick again as soon as it was retried.
#[test]
fn rule_7_a_new_round_has_a_new_deadline() {
    let contract = contract(&["p pivot deadline=5s"]);
    let record = |text| envelope(&contract, Run::default(), text);
    let mut saga = Saga::start(contract.clone(), &record("started"), Timestamp(0));
    saga.apply(&record("stuck p"), Timestamp(5000));
    saga.apply(&record("retry p"), Timestamp(60_000));
    assert_eq!(saga.due(slot(&contract, "p")).unwrap().deadline, Timestamp(65_000));
}

#[test]
fn rule_8_an_outcome_needs_every_verdict_and_undo() {
    let pair = &["a undo", "b undo=none"];
    table(pair, "started; done a -> Running run:b; done b -> Completed closed");
    table(
        pair,
        "started; done a; timeout b
         undone a -> Compensating stop:b
         in_doubt b -> Compensated closed",
    );
    table(pair, "started; failed b; done a -> Compensating undo:a; undone a -> Compensated closed");
}

#[test]
fn rule_9_follow_ups_keep_the_saga_open_and_change_nothing() {
    let steps = &["a undo", "x when=completed", "y when=aborted", "z when=compensated"];
    table(
        steps,
        "started -> Running run:a
         done a -> Completed run:x
         failed x -> ignored
         timeout x -> ignored
         cancel -> ignored
         stuck x -> Completed stuck:x
         retry x; done x -> Completed closed",
    );
    table(
        steps,
        "started; in_doubt a -> Compensating undo:a run:y
         undone a -> Compensated run:y run:z
         withdrawn y -> ignored
         done z; done y -> Compensated closed",
    );
}

#[test]
fn for_each_without_items_is_skipped() {
    table(WIDE, "started; done a e*0 -> Running run:z; failed z -> Compensating undo:a");
    table(WIDE, "started e*2; done a -> Running run:z");
    table(&["e undo for_each=Start.items"], "started e*0 -> Completed closed");
}

#[test]
fn for_each_items_have_their_own_verdicts_and_undos() {
    table(
        WIDE,
        "started; done a e*2 -> Running run:e.0 run:e.1
         done e.2 -> ignored
         skipped e.1 -> Running run:e.0
         done e.0 -> Running run:z",
    );
    table(
        WIDE,
        "started; done a e*3; done e.0
         failed e.1 -> Compensating undo:e.0 stop:e.2
         stuck e.0; done e.2 -> Compensating stuck:e.0 undo:e.2
         undone e.2; retry e.0 -> Compensating undo:e.0@1
         undone e.0 -> Compensating undo:a",
    );
}

#[test]
fn for_each_times_out_as_a_whole() {
    table(
        WIDE,
        "started; done a e*3; done e.1
         timeout e -> Compensating stop:e.0 undo:e.1 stop:e.2
         timeout e.2 -> ignored
         done e.0; undone e.1 -> Compensating undo:a undo:e.0 stop:e.2
         undone a; undone e.0; withdrawn e.2 -> Compensated closed",
    );
}
