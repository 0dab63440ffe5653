//! Envelopes and stored records: frozen formats that take any bytes.

use gavotte_protocol::Timestamp;
use gavotte_protocol::contract::{Fingerprint, MAX_ITEMS, MAX_STEPS, StepId};
use gavotte_protocol::record::{
    Envelope, EnvelopeError, IdError, Logged, MAX_ENVELOPE_BYTES, Record, RecordKind, Resolution,
    Slot, check_id,
};

use crate::folding::KINDS;
use crate::random::for_seeds;
use crate::support::run;

const CANCEL: &str = r#"{"v":1,"run":"00000000-0001-0000-0000-000000000002","kind":"cancel"}"#;

fn json(envelope: &Envelope) -> String {
    let mut bytes = Vec::new();
    envelope.write(&mut bytes);
    String::from_utf8(bytes).unwrap()
}

fn full(kind: RecordKind) -> Envelope {
    let mut envelope =
        Envelope::about(run(Timestamp(1), 2), kind, Slot { step: StepId(3), item: 4 });
    (envelope.round, envelope.result) = (5, Some(Resolution::Done));
    (envelope.contract, envelope.settles) = (Some(Fingerprint(0xab)), Some(Timestamp(8)));
    envelope.counts = vec![(StepId(6), 7)];
    envelope.because("é\"")
}

fn logged() -> Logged {
    let envelope = Envelope::new(run(Timestamp(1), 2), RecordKind::Cancel);
    let trace = Some([("k".into(), "v".into())].into());
    Logged {
        offset: 9,
        at: Timestamp(258),
        record: Record { envelope, payload: "hi".into(), trace },
    }
}

#[test]
fn envelopes_are_frozen_and_round_trip() {
    assert_eq!(json(&logged().record.envelope), CANCEL);
    let frozen = concat!(
        r#"{"v":1,"run":"00000000-0001-0000-0000-000000000002","kind":"in_doubt","step":3,"#,
        r#""item":4,"round":5,"result":"done","contract":"00000000000000ab","counts":[[6,7]],"#,
        r#""settles":8,"reason":"é\""}"#
    );
    assert_eq!(json(&full(RecordKind::InDoubt)), frozen);
    for envelope in KINDS.map(full) {
        assert_eq!(Envelope::read(json(&envelope).as_bytes()), Ok(envelope));
    }
}

#[test]
fn the_largest_envelope_can_be_read() {
    let mut envelope = full(RecordKind::Resolve).because(&"\u{1}".repeat(9000));
    envelope.counts = (0..MAX_STEPS as u16).map(|step| (StepId(step), MAX_ITEMS)).collect();
    assert_eq!(Envelope::read(json(&envelope).as_bytes()).as_ref(), Ok(&envelope));
    assert_eq!(envelope.because(&"€".repeat(200)).reason.unwrap().len(), 510);
}

#[test]
fn only_a_later_version_stops_a_reader() {
    let edit = |from, to: &str| CANCEL.replace(from, to);
    for later in [edit(":1,", ":2,"), r#"{"v":2,"kind":"new"}"#.into()] {
        assert_eq!(Envelope::read(later.as_bytes()), Err(EnvelopeError::UnknownVersion(2)));
    }
    for stray in [
        String::new(),
        "[2]".into(),
        "{}".into(),
        "[".repeat(5000),
        edit(":1,", ":0,"),
        edit("cancel", "new"),
        edit("cancel", "started"),
        edit("}", r#","counts":[[0,10001]]}"#),
        edit("}", &format!("{}}}", " ".repeat(MAX_ENVELOPE_BYTES))),
    ] {
        let read = Envelope::read(stray.as_bytes());
        assert!(matches!(read, Err(EnvelopeError::Malformed(_))), "{stray:.80}: {read:?}");
    }
}

#[test]
fn stored_records_are_frozen_and_round_trip() {
    let head = [&[1], &run(Timestamp(1), 2).0.as_bytes()[..]].concat();
    let cancel = b"\x08\0\0\0\0\0\0\0\0\x01\x01\x01k\x01v\x02hi";
    assert_eq!(logged().record.to_stored(), [&head[..], cancel].concat());
    // Offset 9 and time 258, then no change in either.
    let twice = [&head[..], &[18, 132, 4], cancel, &[0, 0], cancel].concat();
    assert_eq!(Logged::to_stored(&[logged(), logged()]), twice);
    let rest =
        b"\x01\x03\x04\x05\x01\0\x01\0\0\0\0\0\0\0\xab\x01\x06\x07\x01\x10\x01\x03\xc3\xa9\"\0\0";
    let kinds =
        "started done skipped failed in_doubt withdrawn undone timeout cancel stuck retry resolve";
    for (code, kind) in (0..).zip(kinds.split(' ')) {
        let record = Record::from(full(serde_json::from_value(kind.into()).unwrap()));
        assert_eq!(record.to_stored(), [&head[..], &[code], rest].concat(), "{kind}");
    }

    let records = [logged(), Logged { record: full(RecordKind::Done).into(), ..logged() }];
    assert_eq!(Logged::from_stored(Logged::to_stored(&records)).unwrap(), records);
    for Logged { record, .. } in records {
        assert_eq!(Record::from_stored(record.to_stored()), Ok(record));
    }
}

#[test]
fn a_stored_record_of_another_version_or_cut_short_is_refused() {
    let stored = logged().record.to_stored();
    assert!((0..stored.len()).all(|end| Record::from_stored(stored[..end].to_vec()).is_err()));
    let later = [&[2], &stored[1..]].concat();
    assert!(Logged::from_stored(later.clone()).is_err());
    assert!(Record::from_stored(later).unwrap_err().to_string().contains("format version 2"));
}

#[test]
fn damaged_bytes_are_refused_or_read_as_something_that_round_trips() {
    for_seeds(3000, |mut rng| {
        let mut damage = |mut bytes: Vec<u8>| {
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(..bytes.len());
                bytes.splice(at..at + rng.usize(..2), rng.bool().then(|| rng.u8(..)));
            }
            bytes
        };
        if let Ok(envelope) = Envelope::read(&damage(json(&full(RecordKind::Started)).into())) {
            assert_eq!(Envelope::read(json(&envelope).as_bytes()), Ok(envelope));
        }
        if let Ok(record) = Record::from_stored(damage(logged().record.to_stored())) {
            assert_eq!(Record::from_stored(record.to_stored()), Ok(record));
        }
        if let Ok(records) = Logged::from_stored(damage(Logged::to_stored(&[logged(), logged()]))) {
            assert_eq!(Logged::from_stored(Logged::to_stored(&records)), Ok(records));
        }
    });
}

#[test]
fn ids_have_limits() {
    assert_eq!(check_id(&"x".repeat(255)), Ok(()));
    assert_eq!(check_id(&"é".repeat(128)), Err(IdError::TooLong(256)));
    assert_eq!((check_id(""), check_id("a\0")), (Err(IdError::Empty), Err(IdError::Nul)));
}
