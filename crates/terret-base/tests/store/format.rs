//! Databases that earlier versions wrote. Add a fixture for each new format, and never write one again.

use std::collections::BTreeSet;

use crate::*;

/// The log of the session `source`. The session `fork` shares its first nine events.
const LOG: &str = include_str!("fixtures/format-1.jsonl");

#[tokio::test]
async fn format_1_still_reads_and_takes_more() {
    let home = Home::new();
    std::fs::create_dir(home.folder()).unwrap();
    std::fs::write(home.database(), include_bytes!("fixtures/format-1.db")).unwrap();
    let (_runtime, store) = home.open().await;
    let (source, fork) = (SessionId("source".into()), SessionId("fork".into()));

    let records = store.read(&source, 0, usize::MAX).await.unwrap();
    assert_eq!(
        records.iter().map(|record| serde_json::to_string(record).unwrap()).collect::<Vec<_>>(),
        Vec::from_iter(LOG.lines())
    );
    let listed = store.list(&ListQuery::default()).await.unwrap();
    assert_eq!(
        listed.iter().map(|info| (&info.id, info.title.as_deref())).collect::<Vec<_>>(),
        [(&source, Some("Greet")), (&fork, None)]
    );

    let more = [record(10, text("more"))];
    store.claim(&fork).await.unwrap().append(&more).await.unwrap();
    assert_eq!(store.read(&fork, 0, usize::MAX).await.unwrap(), [&records[..9], &more].concat());
}

#[test]
fn the_fixture_has_every_kind_of_event() {
    let (schema, mut kinds) = (schemars::schema_for!(Event).to_value(), BTreeSet::new());
    kinds
        .extend(schema["oneOf"].as_array().unwrap().iter().map(|kind| kind["properties"]["type"]["const"].to_string()));
    assert_eq!(
        kinds,
        LOG.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["type"].to_string()).collect()
    );
}
