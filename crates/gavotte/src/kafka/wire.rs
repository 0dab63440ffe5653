//! A record as Kafka carries it: the saga's id as key, the event as value, and the envelope and
//! trace context as headers.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::{Bytes, BytesMut};
use gavotte_protocol::Timestamp;
use gavotte_protocol::machine::{Arrival, Parked};
use gavotte_protocol::record::{Envelope, EnvelopeError, Logged, Record, check_id};
use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders};

use crate::Halt;
use crate::telemetry::{MAX_TRACE_HEADER_BYTES, TRACE_HEADERS};

const ENVELOPE_HEADER: &str = "gavotte";

pub(super) fn headers(record: &Record) -> OwnedHeaders {
    let mut envelope = Vec::with_capacity(160);
    record.envelope.write(&mut envelope);
    let headers = OwnedHeaders::new_with_capacity(1)
        .insert(Header { key: ENVELOPE_HEADER, value: Some(&envelope) });
    let trace = record.trace.iter().flat_map(|trace| trace.iter());
    trace.fold(headers, |headers, (key, value)| headers.insert(Header { key, value: Some(value) }))
}

/// Copies small keys and values side by side. An allocation for each, made on this thread and freed
/// on another, costs more than reading them; a small chunk keeps a long saga from pinning much.
#[derive(Default)]
pub(super) struct Arena(BytesMut);

impl Arena {
    const CHUNK_BYTES: usize = 1024;

    fn copy(&mut self, bytes: &[u8]) -> Bytes {
        if self.0.capacity() < bytes.len() {
            self.0 = BytesMut::with_capacity(bytes.len().max(Self::CHUNK_BYTES));
        }
        self.0.extend_from_slice(bytes);
        self.0.split().freeze()
    }
}

pub(super) fn read(message: &BorrowedMessage<'_>, arena: &mut Arena) -> Result<Arrival, Halt> {
    let (offset, key) = (message.offset(), message.key().unwrap_or_default());
    let payload = arena.copy(message.payload().unwrap_or_default());
    let (mut envelope, mut trace) = (None, Vec::new());
    for header in readable_headers(message) {
        let value = header.value.unwrap_or_default();
        if header.key == ENVELOPE_HEADER {
            envelope = Some(value);
        } else if TRACE_HEADERS.contains(&header.key)
            && value.len() <= MAX_TRACE_HEADER_BYTES
            && trace.len() < TRACE_HEADERS.len()
            && let Ok(value) = str::from_utf8(value)
        {
            trace.push((header.key.to_owned(), value.to_owned()));
        }
    }
    let id = str::from_utf8(key).ok().filter(|id| check_id(id).is_ok());
    let reason = match (envelope.map(Envelope::read), id) {
        (Some(Ok(envelope)), Some(id)) => {
            let record =
                Record { envelope, payload, trace: (!trace.is_empty()).then(|| trace.into()) };
            let at = Timestamp(message.timestamp().to_millis().unwrap_or_default());
            return Ok(Arrival::Record(arena.copy(id.as_bytes()), Logged { offset, at, record }));
        }
        (Some(Err(cause @ EnvelopeError::UnknownVersion(_))), _) => {
            return Err(Halt::Envelope { offset, cause });
        }
        (Some(Err(malformed)), _) => malformed.to_string(),
        (Some(Ok(_)), None) => "its key is no saga id".to_owned(),
        (None, _) => format!("it has no `{ENVELOPE_HEADER}` header"),
    };
    let envelope = Bytes::copy_from_slice(envelope.unwrap_or_default());
    Ok(Arrival::Stray(Parked {
        offset,
        reason,
        key: Bytes::copy_from_slice(key),
        envelope,
        payload,
    }))
}

/// rdkafka panics on a header whose name is not UTF-8. No header of ours is one.
fn readable_headers<'a>(
    message: &'a BorrowedMessage<'_>,
) -> impl Iterator<Item = Header<'a, &'a [u8]>> {
    message.headers().into_iter().flat_map(|headers| {
        (0..headers.count())
            .filter_map(|index| catch_unwind(AssertUnwindSafe(|| headers.try_get(index))).ok()?)
    })
}
