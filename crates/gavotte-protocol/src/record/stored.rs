//! Records as services store them: raw, so that there is no second format for a saga's state.
//!
//! A value is a version byte, then its records. A record is three fields, each behind a 32-bit
//! length: envelope, trace context and payload. A logged record has its offset and time in front.

use bytes::{Buf, BufMut, Bytes};

use super::{Envelope, Logged, Record};
use crate::Timestamp;

const VERSION: u8 = 1;

/// A stored value cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "a stored record is damaged or comes from a later release ({0}); \
     upgrade this service's Gavotte, or restore the row"
)]
pub struct StoredError(String);

impl StoredError {
    fn of(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

impl Record {
    /// The record as it is stored.
    pub fn to_stored(&self) -> Vec<u8> {
        let mut out = versioned(std::iter::once(self));
        self.write(&mut out);
        out
    }

    /// Reads what [`Record::to_stored`] wrote.
    pub fn from_stored(stored: Vec<u8>) -> Result<Self, StoredError> {
        Self::read(&mut past_version(stored)?)
    }

    fn write(&self, out: &mut Vec<u8>) {
        put_field(out, |out| self.envelope.write(out));
        put_field(out, |out| {
            if let Some(trace) = &self.trace {
                serde_json::to_writer(out, trace).expect("pairs of strings are JSON");
            }
        });
        put_field(out, |out| out.put_slice(&self.payload));
    }

    fn read(input: &mut Bytes) -> Result<Self, StoredError> {
        let envelope = Envelope::read(&take_field(input)?).map_err(StoredError::of)?;
        let trace = take_field(input)?;
        let trace = (!trace.is_empty()).then(|| serde_json::from_slice(&trace));
        let trace = trace.transpose().map_err(StoredError::of)?;
        Ok(Self { envelope, trace, payload: take_field(input)? })
    }
}

impl Logged {
    /// A saga's records as they are stored.
    pub fn to_stored(records: &[Self]) -> Vec<u8> {
        let mut out = versioned(records.iter().map(|logged| &logged.record));
        for logged in records {
            out.put_i64(logged.offset);
            out.put_i64(logged.at.0);
            logged.record.write(&mut out);
        }
        out
    }

    /// Reads what [`Logged::to_stored`] wrote.
    pub fn from_stored(stored: Vec<u8>) -> Result<Vec<Self>, StoredError> {
        let mut input = past_version(stored)?;
        let mut records = Vec::new();
        while input.has_remaining() {
            let offset = input.try_get_i64().map_err(StoredError::of)?;
            let at = Timestamp(input.try_get_i64().map_err(StoredError::of)?);
            records.push(Self { offset, at, record: Record::read(&mut input)? });
        }
        Ok(records)
    }
}

/// A buffer that holds the version and usually has room for `records`.
fn versioned<'a>(records: impl Iterator<Item = &'a Record>) -> Vec<u8> {
    let mut out = Vec::with_capacity(records.map(|record| 144 + record.payload.len()).sum());
    out.push(VERSION);
    out
}

fn past_version(stored: Vec<u8>) -> Result<Bytes, StoredError> {
    let mut input = Bytes::from(stored);
    match input.try_get_u8().map_err(StoredError::of)? {
        VERSION => Ok(input),
        other => Err(StoredError(format!("format version {other}"))),
    }
}

fn put_field(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.put_u32(0);
    let start = out.len();
    write(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

fn take_field(input: &mut Bytes) -> Result<Bytes, StoredError> {
    let length = input.try_get_u32().map_err(StoredError::of)? as usize;
    if length > input.remaining() {
        return Err(StoredError::of("it is cut short"));
    }
    Ok(input.split_to(length))
}
