//! What an admin client can do only through librdkafka's own interface: tell a topic's id, what
//! the principal may do, and its own troubles. This is the crate's only unsafe code.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};
use std::ptr;

use rdkafka::ClientContext;
use rdkafka::bindings as rd;
use rdkafka::client::{Client, OAuthToken};
use rdkafka::error::RDKafkaErrorCode;

use self::rd::rd_kafka_AclOperation_t as Operation;

/// A topic or a group, as the broker describes it.
pub(crate) struct Described {
    /// A topic's id, which tells a re-created topic from the one that a checkpoint's offset means.
    pub(super) id: Option<String>,
    /// How many consumers a group has.
    pub(crate) members: usize,
    /// These are true also where the broker does not tell.
    pub(crate) may_read: bool,
    pub(crate) may_write: bool,
}

type Answer = Result<Described, RDKafkaErrorCode>;

/// Blocks for at most `timeout_ms`.
pub(super) fn describe_topic<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
    timeout_ms: i32,
) -> Answer {
    let topic = CString::new(topic).map_err(|_| RDKafkaErrorCode::InvalidTopic)?;
    // SAFETY: librdkafka copies the names. What is read lives as long as the event, the list holds
    // `count` descriptions, and each pointer that may be null is checked.
    unsafe {
        let send = |options, queue| {
            let names =
                rd::rd_kafka_TopicCollection_of_topic_names([topic.as_ptr()].as_mut_ptr(), 1);
            rd::rd_kafka_DescribeTopics(client.native_ptr(), names, options, queue);
            rd::rd_kafka_TopicCollection_destroy(names);
        };
        ask(client, timeout_ms, send, |event| {
            let (result, mut count) = (rd::rd_kafka_event_DescribeTopics_result(event), 0);
            let topics = rd::rd_kafka_DescribeTopics_result_topics(result, &raw mut count);
            let topic = (count == 1).then(|| *topics).ok_or(RDKafkaErrorCode::BadMessage)?;
            check(rd::rd_kafka_TopicDescription_error(topic))?;
            let id = rd::rd_kafka_TopicDescription_topic_id(topic);
            let has_id = rd::rd_kafka_Uuid_most_significant_bits(id) != 0
                || rd::rd_kafka_Uuid_least_significant_bits(id) != 0;
            let allowed =
                rd::rd_kafka_TopicDescription_authorized_operations(topic, &raw mut count);
            let id = has_id.then(|| text(rd::rd_kafka_Uuid_base64str(id))).flatten();
            Ok(Described { id, ..rights(allowed, count) })
        })
    }
}

/// Blocks for at most `timeout_ms`.
pub(super) fn describe_group<C: ClientContext>(
    client: &Client<C>,
    group: &str,
    timeout_ms: i32,
) -> Answer {
    let group = CString::new(group).map_err(|_| RDKafkaErrorCode::InvalidGroupId)?;
    // SAFETY: as for a topic.
    unsafe {
        let send = |options, queue| {
            let mut names = [group.as_ptr()];
            rd::rd_kafka_DescribeConsumerGroups(
                client.native_ptr(),
                names.as_mut_ptr(),
                1,
                options,
                queue,
            );
        };
        ask(client, timeout_ms, send, |event| {
            let (result, mut count) = (rd::rd_kafka_event_DescribeConsumerGroups_result(event), 0);
            let groups = rd::rd_kafka_DescribeConsumerGroups_result_groups(result, &raw mut count);
            let group = (count == 1).then(|| *groups).ok_or(RDKafkaErrorCode::BadMessage)?;
            check(rd::rd_kafka_ConsumerGroupDescription_error(group))?;
            let members = rd::rd_kafka_ConsumerGroupDescription_member_count(group);
            let allowed =
                rd::rd_kafka_ConsumerGroupDescription_authorized_operations(group, &raw mut count);
            Ok(Described { members, ..rights(allowed, count) })
        })
    }
}

/// Sends one request, and reads its result unless that is an error.
fn ask<C: ClientContext>(
    client: &Client<C>,
    timeout_ms: i32,
    send: impl FnOnce(*const rd::rd_kafka_AdminOptions_t, *mut rd::rd_kafka_queue_t),
    read: impl FnOnce(*mut rd::rd_kafka_event_t) -> Answer,
) -> Answer {
    // SAFETY: the client outlives the call, and each object made here is destroyed once, after its
    // last use. Options for any request take both settings, so neither returns an error.
    unsafe {
        let (client, any) = (client.native_ptr(), rd::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
        let (queue, options) =
            (rd::rd_kafka_queue_new(client), rd::rd_kafka_AdminOptions_new(client, any));
        rd::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
        rd::rd_kafka_AdminOptions_set_request_timeout(options, timeout_ms, ptr::null_mut(), 0);
        send(options, queue);
        rd::rd_kafka_AdminOptions_destroy(options);
        let answer =
            next(queue, timeout_ms, |event| match rd::rd_kafka_event_error(event).into() {
                RDKafkaErrorCode::NoError => read(event),
                code => Err(code),
            });
        answer.unwrap_or(Err(RDKafkaErrorCode::OperationTimedOut))
    }
}

/// What happened to a client, besides the answers to its requests.
pub(super) enum News {
    Error(RDKafkaErrorCode, String),
    /// A connection closed, which librdkafka only logs.
    Closed(String),
    /// With the value of `sasl.oauthbearer.config`.
    WantsToken(Option<String>),
}

/// Blocks for at most `timeout_ms`. rdkafka never reads an admin client's main queue.
pub(super) fn news<C: ClientContext>(client: &Client<C>, timeout_ms: i32) -> Option<News> {
    // SAFETY: the client outlives the call, and each accessor matches its event's type.
    unsafe {
        let queue = rd::rd_kafka_queue_get_main(client.native_ptr());
        next(queue, timeout_ms, |event| match rd::rd_kafka_event_type(event) {
            rd::RD_KAFKA_EVENT_ERROR => {
                let reason = text(rd::rd_kafka_event_error_string(event))?;
                Some(News::Error(rd::rd_kafka_event_error(event).into(), reason))
            }
            rd::RD_KAFKA_EVENT_LOG => {
                let (mut facility, mut line, mut level) = (ptr::null(), ptr::null(), 0);
                rd::rd_kafka_event_log(event, &raw mut facility, &raw mut line, &raw mut level);
                // Levels up to 3 also come as errors, and 7 is for debugging.
                let closed = text(facility)? == "FAIL" && (4..7).contains(&level);
                text(line).filter(|_| closed).map(News::Closed)
            }
            rd::RD_KAFKA_EVENT_OAUTHBEARER_TOKEN_REFRESH => {
                Some(News::WantsToken(text(rd::rd_kafka_event_config_string(event))))
            }
            _ => None,
        })?
    }
}

/// Answers [`News::WantsToken`]. Without a usable token, librdkafka asks again later.
pub(super) fn give_token<C: ClientContext>(client: &Client<C>, token: Option<OAuthToken>) {
    let client = client.native_ptr();
    let taken = token.and_then(|OAuthToken { token, principal_name, lifetime_ms }| {
        let (token, name) = (CString::new(token).ok()?, CString::new(principal_name).ok()?);
        // SAFETY: librdkafka copies both texts, and writes no error into a buffer of no length.
        let code = unsafe {
            let (token, name, none) = (token.as_ptr(), name.as_ptr(), ptr::null_mut());
            rd::rd_kafka_oauthbearer_set_token(
                client,
                token,
                lifetime_ms,
                name,
                none,
                0,
                ptr::null_mut(),
                0,
            )
        };
        (RDKafkaErrorCode::from(code) == RDKafkaErrorCode::NoError).then_some(())
    });
    if taken.is_none() {
        // SAFETY: the client is alive, and the text is static.
        unsafe {
            rd::rd_kafka_oauthbearer_set_token_failure(client, c"none is to be had".as_ptr())
        };
    }
}

/// # Safety
/// `queue` must be a live handle, which this destroys.
unsafe fn next<T>(
    queue: *mut rd::rd_kafka_queue_t,
    timeout_ms: i32,
    read: impl FnOnce(*mut rd::rd_kafka_event_t) -> T,
) -> Option<T> {
    // SAFETY: the event is checked before use, and destroyed after it.
    unsafe {
        let event = rd::rd_kafka_queue_poll(queue, timeout_ms);
        let found = (!event.is_null()).then(|| {
            let found = read(event);
            rd::rd_kafka_event_destroy(event);
            found
        });
        rd::rd_kafka_queue_destroy(queue);
        found
    }
}

/// # Safety
/// `allowed` must be null, or point to `count` operations.
unsafe fn rights(allowed: *const Operation, count: usize) -> Described {
    // SAFETY: by the contract above. They are read as numbers, since a broker may know more.
    let allowed = (!allowed.is_null())
        .then(|| unsafe { std::slice::from_raw_parts(allowed.cast::<u32>(), count) });
    let has = |operation: Operation| allowed.is_some_and(|all| all.contains(&(operation as u32)));
    // The broker has just described it, so a list without that right means nothing.
    let may = |operation| has(operation) || !has(Operation::RD_KAFKA_ACL_OPERATION_DESCRIBE);
    Described {
        id: None,
        members: 0,
        may_read: may(Operation::RD_KAFKA_ACL_OPERATION_READ),
        may_write: may(Operation::RD_KAFKA_ACL_OPERATION_WRITE),
    }
}

/// # Safety
/// `error` must be null or live.
unsafe fn check(error: *const rd::rd_kafka_error_t) -> Result<(), RDKafkaErrorCode> {
    // SAFETY: it is not null.
    if error.is_null() { Ok(()) } else { Err(unsafe { rd::rd_kafka_error_code(error) }.into()) }
}

/// # Safety
/// `text` must be null or a live C string.
unsafe fn text(text: *const c_char) -> Option<String> {
    // SAFETY: it is not null.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use rdkafka::ClientConfig;
    use rdkafka::consumer::BaseConsumer;

    use crate::kafka::settings::{Logging, create};

    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }

    /// It needs a process in which nothing has started OpenSSL, so it runs itself again.
    #[test]
    fn openssl_still_works_while_the_process_exits() {
        extern "C" fn use_openssl() {
            // SAFETY: the settings may be null.
            let started = unsafe { openssl_sys::OPENSSL_init_ssl(0, std::ptr::null()) };
            assert_eq!(started, 1, "OpenSSL has been freed");
        }

        if std::env::var_os("GAVOTTE_TEST_ALONE").is_some() {
            // Handlers run last to first, so this one follows any of OpenSSL's.
            atexit(use_openssl);
            let _: BaseConsumer<Logging> = create(&ClientConfig::new(), Logging).unwrap();
            return;
        }
        let mut alone = Command::new(std::env::current_exe().unwrap());
        let alone =
            alone.arg("openssl_still_works").env("GAVOTTE_TEST_ALONE", "1").output().unwrap();
        assert!(alone.status.success(), "{alone:?}");
        assert!(String::from_utf8_lossy(&alone.stdout).contains("1 passed"), "{alone:?}");
    }
}
