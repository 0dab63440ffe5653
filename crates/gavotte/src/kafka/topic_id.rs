//! A topic's id, which tells a re-created topic from the one that a checkpoint's offset means.
//!
//! rdkafka has no safe way to ask for it, so this is the crate's only unsafe code.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::ptr;

use rdkafka::ClientContext;
use rdkafka::bindings as rd;
use rdkafka::client::Client;

/// Blocks for at most `timeout_ms`. `None` if the broker does not answer, or has no topic ids.
pub(super) fn topic_id<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
    timeout_ms: i32,
) -> Option<String> {
    let topic = CString::new(topic).ok()?;
    // SAFETY: the client outlives the call. librdkafka copies the names, and each object made here
    // is destroyed once, after its last use.
    unsafe {
        let queue = rd::rd_kafka_queue_new(client.native_ptr());
        let topics = rd::rd_kafka_TopicCollection_of_topic_names([topic.as_ptr()].as_mut_ptr(), 1);
        rd::rd_kafka_DescribeTopics(client.native_ptr(), topics, ptr::null(), queue);
        rd::rd_kafka_TopicCollection_destroy(topics);
        let event = rd::rd_kafka_queue_poll(queue, timeout_ms);
        let id = (!event.is_null()).then(|| {
            let id = read_id(event);
            rd::rd_kafka_event_destroy(event);
            id
        });
        rd::rd_kafka_queue_destroy(queue);
        id.flatten()
    }
}

/// # Safety
/// `event` must be a live event. All that is read from it lives as long as it does.
unsafe fn read_id(event: *mut rd::rd_kafka_event_t) -> Option<String> {
    // SAFETY: each pointer is checked before use, and the list holds `count` descriptions.
    unsafe {
        let result = rd::rd_kafka_event_DescribeTopics_result(event);
        if result.is_null()
            || rd::rd_kafka_event_error(event)
                != rd::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR
        {
            return None;
        }
        let mut count = 0;
        let topics = rd::rd_kafka_DescribeTopics_result_topics(result, &raw mut count);
        if count != 1 || !rd::rd_kafka_TopicDescription_error(*topics).is_null() {
            return None;
        }
        let id = rd::rd_kafka_TopicDescription_topic_id(*topics);
        if rd::rd_kafka_Uuid_most_significant_bits(id) == 0
            && rd::rd_kafka_Uuid_least_significant_bits(id) == 0
        {
            return None;
        }
        let text = rd::rd_kafka_Uuid_base64str(id);
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}
