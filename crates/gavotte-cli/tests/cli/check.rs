use std::fs;
use std::path::Path;

use gavotte_test::stack::Scratch;

use crate::{gavotte, run};

const SCHEMAS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../schemas");

fn check(path: impl AsRef<Path>) -> (Option<i32>, String, String) {
    run(gavotte(&["check"]).arg(path.as_ref()))
}

/// Checks a copy of the trip's folder, with `edit` applied to both of its files.
fn check_edited(edit: impl Fn(String) -> String) -> (Option<i32>, String, String) {
    let scratch = Scratch::new("check").unwrap();
    let folder = scratch.path().join("trip");
    fs::create_dir(&folder).unwrap();
    for file in ["saga.toml", "events.avsc"] {
        let text = fs::read_to_string(format!("{SCHEMAS}/trip/{file}")).unwrap();
        fs::write(folder.join(file), edit(text)).unwrap();
    }
    check(folder)
}

#[test]
fn a_root_a_folder_and_a_file_are_checked() {
    let (code, trip, _) = check(format!("{SCHEMAS}/trip"));
    assert_eq!(code, Some(0));
    assert!(trip.starts_with("ok  trip: 5 steps, 5 services, fingerprint "), "{trip}");
    assert_eq!(check(format!("{SCHEMAS}/trip/saga.toml")).1, trip);
    assert_eq!(check_edited(|text| format!("\u{feff}{}", text.replace('\n', "\r\n"))).1, trip);
    let (code, all, _) = check(SCHEMAS);
    assert!(code == Some(0) && all.contains(&trip) && all.contains("ok  order:"), "{all}");
}

#[test]
fn a_fault_is_told_with_its_file_line_and_remedy() {
    for (good, bad, place, remedy) in [
        (r#"["book_flight"]"#, r#"["book_fligt"]"#, "saga.toml:20: ", "`book_flight`"),
        (r#""type": "Hotel""#, r#""type": "Hotle""#, "events.avsc:22: ", "Hotel`"),
    ] {
        let (code, output, faults) = check_edited(|text| text.replace(good, bad));
        assert_eq!((code, output.as_str()), (Some(1), ""));
        assert!(faults.contains(place) && faults.ends_with("\n1 fault\n"), "{faults}");
        assert!(faults.split_once("help: ").unwrap().1.contains(remedy), "{faults}");
    }
}

#[test]
fn a_path_without_contracts_fails() {
    let empty = Scratch::new("check").unwrap();
    for path in [empty.path().to_owned(), empty.path().join("missing")] {
        let (code, _, error) = check(&path);
        assert_eq!(code, Some(1));
        assert!(error.contains(path.to_str().unwrap()) && error.contains("help: "), "{error}");
    }
    assert_eq!(run(&mut gavotte(&["check"])).0, Some(2));
}
