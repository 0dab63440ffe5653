//! What is refused at once, with its cause.

use gavotte::{Error, IdError, MAX_ID_BYTES, Outcome, Service};
use gavotte_e2e::{servers, solo};

use crate::harness::*;

#[tokio::test]
async fn a_bad_id_or_an_event_too_large_is_refused_and_the_transaction_goes_on() {
    let world = World::new().await;
    world.topic("solo").create(1, &[("max.message.bytes", "10000")]).await;
    let (shop, _depot) = crate::starting::services(&world).await;
    let (event, mut tx) = (begin(), world.pool.begin().await.unwrap());
    let long = "é".repeat(128);
    for (id, why) in [("", IdError::Empty), (&long, IdError::TooLong(256)), ("a\0", IdError::Nul)] {
        let many = shop.sagas.start_many(&mut tx, [("companion", &event), (id, &event)]).await;
        let cancel = shop.sagas.cancel_in(&mut tx, id, "").await;
        for error in [many.err(), cancel.err(), shop.sagas.outcome(id).await.err()] {
            assert!(matches!(&error, Some(Error::Id(found)) if *found == why), "{error:?}");
        }
    }

    // The largest event that is not refused must also be one that the broker takes.
    let longest = "x".repeat(MAX_ID_BYTES);
    let mut note = "x".repeat(10_000);
    while let Err(error) = shop.sagas.start(&mut tx, &longest, &Begin { note: note.clone() }).await
    {
        assert!(matches!(error, Error::TooLarge { limit: 10_000, .. }), "{error}");
        note.pop().unwrap();
    }
    assert!((8000..10_000).contains(&note.len()));
    tx.commit().await.unwrap();
    assert_eq!(shop.outcome(&longest).await, Outcome::Completed);
    assert_eq!(world.count("gavotte_shop.starts").await, 1);
}

#[tokio::test]
async fn a_topic_that_could_lose_records_is_refused() {
    let world = World::new().await;
    for (name, value) in [("cleanup.policy", "compact"), ("unclean.leader.election.enable", "true")]
    {
        world.topic("solo").create(1, &[(name, value)]).await;
        let error = world.connect("depot").await.serve(solo::depot(world.puppet())).await.err();
        assert!(
            matches!(&error, Some(Error::UnsafeTopic { setting, .. }) if *setting == name),
            "{error:?}"
        );
        world.topic("solo").delete().await;
    }
}

#[tokio::test]
async fn no_error_or_log_line_holds_a_secret() {
    const SECRET: &str = "hunter2";
    let world = World::new().await;
    let url = servers().postgres.url("missing").replace("postgres@", &format!("x:{SECRET}@"));
    let urls = [
        url.clone(),
        format!("{url}&sslpassword={SECRET}"),
        url.replace(SECRET, &format!("{SECRET}/{SECRET}")),
    ];
    let databases = urls.map(|url| {
        let mut config = world.config.clone();
        config.database_url = url.into();
        config
    });
    let kafkas =
        ["sasl.pasword", "security.protocol", "debug", "linger.ms", "partitioner"].map(|key| {
            let mut config = world.config.clone();
            config.kafka.insert(key.into(), format!("{SECRET},{SECRET}").into());
            config
        });
    for config in databases.into_iter().chain(kafkas) {
        let shown = format!("{config:?}");
        let error = Service::connect("shop", config).await.err().expect(&shown);
        let shown = format!("{error} {error:?} {shown}");
        assert!(!shown.contains(SECRET), "{shown}");
    }
    assert!(!logged(&[SECRET]));
}
