//! Each fault is reported once, at its line, with its cause and remedy.

use super::*;

/// Text to replace, its replacement, then the fault's line and parts of its cause and remedy.
type Case = (&'static str, &'static str, usize, &'static str, &'static str);

fn assert_refused(text: &str, line: usize, cause: &str, remedy: &str) {
    let faults = parse(text).expect_err(cause);
    let [fault] = faults.0.as_slice() else { panic!("expected only {cause:?}, got\n{faults}") };
    assert_eq!(fault.line, line, "{fault}");
    assert!(fault.cause.contains(cause) && fault.remedy.contains(remedy), "{cause:?}: {fault}");
}

fn assert_all_refused(cases: &[Case]) {
    for &(old, new, line, cause, remedy) in cases {
        assert_refused(&edited(&[(old, new)]), line, cause, remedy);
    }
}

#[test]
#[rustfmt::skip]
fn keys_and_values() {
    assert_all_refused(&[
        ("\"2m\"", "2m", 4, "invalid TOML", "double quotes"),
        ("starts =", "starts\u{a0}=", 3, "invalid TOML", "no-break space"),
        ("\n", "\r", 1, "invalid TOML", "lone CR"),
        ("starts =", "start =", 3, "unknown key `start` in the contract", "did you mean `starts`?"),
        ("after = []", "afer = []", 12, "unknown key `afer` in this step", "did you mean `after`?"),
        ("pivot =", "pivto =", 33, "unknown key `pivto`", "did you mean `pivot`?"),
        ("when =", "wen =", 47, "unknown key `wen`", "did you mean `when`?"),
        ("emits =", "emit =", 16, "unknown key `emit` in this undo", "did you mean `emits`?"),
        ("optional =", "retries =", 41, "unknown key `retries`", "use one of `name`, `service`"),
        ("done = \"Shipped\"", "", 35, "this step has no `done`", "add `done = "),
        ("\"external\"", "\"extrenal\"", 23, "`kind` cannot be `extrenal`", "`external`?"),
        ("\"aborted\"", "\"failed\"", 47, "`when` cannot be `failed`", "`completed`, `aborted`"),
        ("pivot = true", "pivot = \"true\"", 33, "`pivot` cannot be this string", "without quotes"),
        ("[\"charge_card\"]", "\"charge_card\"", 38, "`after` cannot be this string", "a list"),
        ("{ name = \"cancel_courier\" }", "\"cancel\"", 26, "`undo` cannot be", "{ name = "),
        ("\"10s\"", "10", 17, "`deadline` cannot be this integer", "with a unit"),
        ("\"10s\"", "\"soon\"", 17, "`deadline` is not a duration", "\"10s\""),
        ("\"10s\"", "\"0s\"", 17, "`deadline` is zero", "1ms"),
        ("1h 30m 900us", "900us", 42, "`delay` is zero", "leave it out"),
        ("\"2m\"", "\"11years\"", 4, "`deadline` is over 10 years", "at most"),
        ("\"2m\"", "\"2M\"", 4, "ambiguous unit `M`", "`m` for minutes"),
        ("2m", "18446744073709551615s 1000ms", 4, "is not a duration", "units"),
    ]);
}

#[test]
#[rustfmt::skip]
fn names() {
    assert_all_refused(&[
        ("\"order\"", "\"PlaceOrder\"", 1, "saga name `PlaceOrder` is not in snake", "`place_order`?"),
        ("\"orders\"", "\"\"", 2, "service name `` is not in snake_case", "start with a letter"),
        ("\"orders\"", "\"ORDERS\"", 2, "service name `ORDERS` is not in snake_case", "`orders`?"),
        ("\"stock\"", "\"stock-keeper\"", 11, "service name `stock-keeper`", "`stock_keeper`?"),
        ("\"ship\"", "\"a123456789_123456789_123456789_123456789_12345678\"", 36, "over 48", "shorten"),
        ("\"ship\"", "\"move\"", 36, "step name `move` is a Rust keyword", "another name"),
        ("\"release_stock\"", "\"self_\"", 16, "undo name `self_` is a Rust keyword", "another"),
        ("\"ship\"", "\"book_courier\"", 36, "already used by the step on line 21", "rename"),
        ("\"ship\"", "\"release_stock\"", 36, "already used by the undo on line 16", "rename"),
        ("\"ship\"", "\"stock\"", 36, "already used by the service on line 11", "rename"),
        ("\"ship\"", "\"charge__card\"", 36, "both become `ChargeCard`", "rename"),
        ("\"payments\"", "\"stock_\"", 30, "both become `Stock`", "rename"),
        ("\"Shipped\"", "\"shop..Shipped\"", 40, "is not an event name", "Avro"),
        ("\"OutOfStock\"", "\"StockReserved\"", 15, "both `done` and `declined`", "of its own"),
        ("\"OutOfStock\"", "\"shop.StockReserved\"", 15, "both `done` and `declined`", "own"),
        ("\"OutOfStock\"", "\"No\", \"No\"", 15, "declines with `No` twice", "remove one"),
    ]);
}

#[test]
#[rustfmt::skip]
fn order_and_phases() {
    assert_all_refused(&[
        ("after = []", "", 9, "step `reserve_stock` has no `after`", "`after = []`"),
        ("[\"charge_card\"]", "[\n\"charge_crad\"]", 39, "unknown step `charge_crad`", "`charge_card`?"),
        ("[\"charge_card\"]", "[\"charge_card\", \"charge_card\"]", 38, "twice", "remove one"),
        ("after = []", "after = [\"reserve_stock\"]", 12, "`reserve_stock` waits for `reserve_stock`", "remove"),
        ("after = []", "after = [\"ship\"]", 12,
            "cycle: `reserve_stock` waits for `ship` waits for `charge_card` waits for `reserve_stock`", "remove"),
        ("undo = { name = \"cancel_courier\" }", "", 20, "`book_courier` has no `undo`", "undo = \"none\""),
        ("pivot = true", "pivot = true\nundo = { name = \"x\" }", 34, "is the pivot, so its undo", "remove"),
        ("optional = true", "undo = { name = \"x\" }", 41, "is after the pivot, so its undo", "remove"),
        ("when =", "undo = { name = \"x\" }\nwhen =", 47, "is a follow-up, so its undo", "remove"),
        ("undo = { name = \"cancel_courier\" }", "pivot = true", 33, "second pivot, besides `book_courier`", "keep"),
        ("[\"charge_card\"]", "[\"book_courier\"]", 38, "neither before nor after the pivot", "add `ship`"),
        ("optional = true", "declined = [\"No\"]", 41, "after the pivot, so it must succeed", "remove"),
        ("when =", "declined = [\"No\"]\nwhen =", 47, "follow-up, so it must succeed", "remove"),
        ("when =", "after = []\nwhen =", 47, "follow-up `reject_order` has an `after`", "remove"),
        ("when =", "pivot = true\nwhen =", 47, "follow-up `reject_order` is a pivot", "remove"),
        ("[\"charge_card\"]", "[\"reject_order\"]", 38, "which is a follow-up", "remove"),
    ]);
}

#[test]
#[rustfmt::skip]
fn for_each() {
    assert_all_refused(&[
        ("OrderPlaced.items", "items", 13, "`for_each` cannot be `items`", "array field"),
        ("CourierBooked.parcels", "CourierBoked.parcels", 39, "no start or `done` event", "`CourierBooked`?"),
        ("OrderPlaced.items", "CourierBooked.x", 13, "not before this step", "add that step"),
        ("CourierBooked.parcels", "StockReserved.x", 39, "itself `for_each`", "occurs once"),
        ("\"CardCharged\"", "\"CourierBooked\"", 39, "is ambiguous", "of its own"),
        ("pivot = true", "pivot = true\nfor_each = \"OrderPlaced.x\"", 34, "the pivot", "one step"),
        ("when =", "for_each = \"CardCharged.x\"\nwhen =", 47, "may not have run", "start event"),
    ]);
}

#[test]
fn sizes() {
    let head = "name = \"a\"\nservice = \"b\"\nstarts = \"C\"\n";
    let saga = |steps: usize| {
        (0..steps).fold(head.to_owned(), |text, n| {
            text + &format!("[[step]]\nname='s{n}'\nservice='b'\nafter=[]\ndone='D'\nundo='none'\n")
        })
    };
    assert_eq!(parse(&saga(MAX_STEPS)).unwrap().steps.len(), MAX_STEPS);
    assert_refused(&saga(MAX_STEPS + 1), 4 + 6 * MAX_STEPS, "over 256 steps", "split");
    assert_refused(head, 1, "has no steps", "[[step]]");
    assert_refused(&saga(1).replace("after=[]", "when='aborted'"), 4, "has no steps", "follow-up");
    assert_refused(&saga(1).replace("[[step]]", "[step]"), 4, "cannot be this table", "two");
    assert_refused(&"#".repeat(MAX_FILE_BYTES + 1), 1, "over 1 MiB", "shorten");
    assert_refused(&format!("x = {}", "[".repeat(100_000)), 1, "invalid TOML", "");
    let noisy = saga(1).replace("[]", &format!("[{}]", "'x',".repeat(1000)));
    assert_eq!(parse(&noisy).unwrap_err().0.len(), 100);
}

#[test]
fn all_faults_come_at_once_in_the_order_of_the_file() {
    let text = edited(&[
        ("\"2m\"", "\"0s\""),
        ("\"stock\"", "\"Stock!\""),
        ("undo = { name = \"cancel_courier\" }", ""),
        ("[\"charge_card\"]", "[\"charge\"]"),
        ("optional", "optinal"),
    ]);
    let faults = parse(&text).unwrap_err();
    assert_eq!(faults.0.iter().map(|fault| fault.line).collect::<Vec<_>>(), [4, 11, 20, 38, 41]);
    assert_eq!(
        faults.0[4].to_string(),
        "saga.toml:41: unknown key `optinal` in this step\n  help: did you mean `optional`?"
    );
}
