//! The stored form is frozen: running sagas are pinned to fingerprints made from it.

use super::*;

const STORED: &str = include_str!("order.json").trim_ascii_end();

/// How `sha256sum` of `order.json`, without its final newline, begins.
const FINGERPRINT: &str = "ffe12210234ad2ac";

#[test]
fn format_1_is_frozen() {
    let order = parse(ORDER).unwrap();
    assert_eq!(order.to_json(), STORED);
    assert_eq!(order.fingerprint.to_string(), FINGERPRINT);
    assert_eq!(Contract::from_json(STORED).unwrap(), order);
}

#[test]
fn the_fingerprint_follows_meaning_not_spelling() {
    let edits = [
        ("Holds one item.", "Other words.", true),
        ("\"2m\"", "\"120s\" # a comment", true),
        ("pivot = true", "pivot = true\nkind = 'local'\ndeadline = '30s'\nundo = 'none'", true),
        ("\"book_courier\", \"reserve_stock\"", "\"reserve_stock\", \"book_courier\"", true),
        ("OrderPlaced.items", "shop.OrderPlaced.items", true),
        ("\"10s\"", "\"11s\"", false),
        ("\"external\"", "\"local\"", false),
        ("optional = true", "", false),
    ];
    for (old, new, same) in edits {
        let fingerprint = parse(&edited(&[(old, new)])).unwrap().fingerprint;
        assert_eq!(fingerprint.to_string() == FINGERPRINT, same, "{old} -> {new}");
    }
}

#[test]
fn the_stored_form_meets_the_same_checker() {
    let cases = [
        ("\"format\":1", "\"format\":2,\"new\":0", "has format 2"),
        ("\"optional\"", "\"extra\":0,\"optional\"", "unknown field `extra`"),
        ("\"after\":[]", "\"after\":[\"ship\"]", "cycle"),
        ("\"after\":[]", "\"after\":null", "has no `after`"),
        ("\"after\":[]", "\"after\":[\"nobody\"]", "unknown step"),
        ("\"pivot\":false", "\"pivot\":true", "second pivot"),
        ("\"order\"", "\"a; drop\"", "not in snake_case"),
        ("10000", "0", "is zero"),
        ("5400000", "18446744073709551615", "over 10 years"),
        ("{", &" ".repeat(2 * MAX_FILE_BYTES), "over 2 MiB"),
    ];
    for (old, new, cause) in cases {
        let faults = Contract::from_json(&STORED.replacen(old, new, 1)).expect_err(cause);
        assert!(faults.to_string().contains(cause), "{cause}: {faults}");
    }
}

#[test]
fn damaged_text_is_refused_or_read_as_a_contract_that_round_trips() {
    let readers = [(STORED, Contract::from_json as fn(&str) -> _), (ORDER, parse)];
    for (text, read) in readers {
        for at in 0..text.len() {
            let (head, tail) = (&text[..at], &text[at + 1..]);
            for damaged in [head.to_owned(), format!("{head}{tail}"), format!("{head}é{tail}")] {
                match read(&damaged) {
                    Ok(read) => assert_eq!(Contract::from_json(&read.to_json()).unwrap(), read),
                    Err(faults) => assert!(!faults.0.is_empty(), "{damaged}"),
                }
            }
        }
    }
}

#[test]
fn a_fingerprint_is_sixteen_hex_digits() {
    let json = "\"00000000000000ab\"";
    assert_eq!(serde_json::to_string(&Fingerprint(0xab)).unwrap(), json);
    assert_eq!(serde_json::from_str::<Fingerprint>(json).unwrap(), Fingerprint(0xab));
    for text in ["", "ab", "+0000000000000ab", "000000000000000g", "000000000000000ab"] {
        assert_eq!(text.parse::<Fingerprint>(), Err(InvalidFingerprint), "{text}");
    }
}
