//! Bytes and values that must give an error, not a panic, a hang or a changed value.

use gavotte::avro::{AvroError, Event, Schemas, decode, encode, to_json};
use gavotte_codegen_tests::types::{Chain, Nulls, all, common};
use serde_json::json;

use crate::evolution::{record, written};
use crate::round_trips::{LOGICAL, PLAIN, rare};

fn damage<E: Event>(good: &[u8]) {
    let schemas = Schemas::default();
    schemas.add(E::schema().json()).unwrap();
    let accepted =
        |bytes: &[u8]| (decode::<E>(bytes, &schemas).is_ok(), to_json(bytes, &schemas).is_ok());
    assert_eq!(accepted(good), (true, true));
    assert_eq!(accepted(&[good, &[0]].concat()), (false, false));
    for end in 0..good.len() {
        assert_eq!(accepted(&good[..end]), (false, false), "cut at {end}");
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5_000 {
        let (mut bytes, at) = (good.to_vec(), random.usize(10..good.len()));
        bytes.splice(at..=at, vec![random.u8(..); random.usize(1..10)]);
        let (typed, generic) = accepted(&bytes);
        assert_eq!(typed, generic, "{}", hex::encode(bytes));
    }
}

#[test]
fn damaged_events_get_the_same_verdict_from_both_readers() {
    damage::<all::Plain>(&hex::decode(PLAIN).unwrap());
    damage::<all::Logical>(&hex::decode(LOGICAL).unwrap());
    damage::<all::Rare>(&encode(&rare()).unwrap());
}

/// Both with the reader's own schema and with one that must be resolved.
fn assert_too_complex<E: Event>(name: &str, field: (&str, serde_json::Value), datum: &[u8]) {
    let fields = [field, ("extra", json!("null"))];
    for fields in [&fields[..1], &fields[..]] {
        let (bytes, schemas) = written(&record(name, fields), datum);
        assert!(matches!(decode::<E>(&bytes, &schemas), Err(AvroError::TooComplex(_))));
        assert!(matches!(to_json(&bytes, &schemas), Err(AvroError::TooComplex(_))));
    }
}

#[test]
fn huge_counts_and_deep_recursion_are_refused() {
    let nulls = || ("items", json!({"type": "array", "items": "null"}));
    assert_too_complex::<Nulls>("Nulls", nulls(), b"\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01\x00");
    assert_too_complex::<Nulls>("Nulls", nulls(), &b"\xfe\x7f".repeat(1_000));
    assert_too_complex::<Chain>("Chain", ("next", json!(["null", "Chain"])), &[2; 100_000]);
}

#[test]
fn encode_accepts_exactly_what_decodes() {
    let chain =
        |depth| (1..depth).fold(Chain { next: None }, |it, _| Chain { next: Some(it.into()) });
    assert_eq!(decode(&encode(&chain(100)).unwrap(), &Schemas::default()), Ok(chain(100)));
    assert!(matches!(encode(&chain(101)), Err(AvroError::TooComplex(_))));
    let nulls = |count| Nulls { items: vec![(); count] };
    assert_eq!(decode(&encode(&nulls(65_551)).unwrap(), &Schemas::default()), Ok(nulls(65_551)));
    assert!(matches!(encode(&nulls(65_552)), Err(AvroError::TooComplex(_))));
}

#[test]
fn decimals_are_never_rounded() {
    let money = |text: &str| common::Money {
        amount: text.parse().unwrap(),
        currency: common::Currency::Eur,
    };
    for fits in ["9999.99", "-9999.99", "0.01", "1.2300", "0.00000", "1e3"].map(money) {
        assert_eq!(decode(&encode(&fits).unwrap(), &Schemas::default()), Ok(fits));
    }
    for text in ["10000", "0.001", "1.005", "1e999999999", "1e-999999999"] {
        let error = encode(&money(text)).unwrap_err().to_string();
        assert!(error.starts_with("`amount`: a decimal may have 4 digits before"), "{error}");
    }
}
