//! A locked, damaged or foreign file gives a clear error, and is not made worse.

use terret_core::log::Level;

use crate::*;

/// The error for making a session, which must leave the file as it was.
async fn refusal(home: &Home) -> String {
    let before = std::fs::read(home.database()).unwrap();
    let (runtime, store) = home.open().await;
    let error = store.create(&SessionInfo::new("/")).await.unwrap_err().to_string();
    runtime.shutdown().await;
    assert!(std::fs::read(home.database()).unwrap() == before, "the file changed");
    assert!(!home.folder().join("sessions.db-wal").exists());
    error.replace(home.folder().to_str().unwrap(), "HOME")
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let home = Home::new();
    let id = home.seed([]).await;
    let (runtime, running) = home.open().await;
    running.info(&id).await.unwrap();
    home.outsider().execute_batch("PRAGMA user_version = 7").unwrap();
    assert!(running.claim(&id).await.is_err(), "a store that was already open notices too");
    runtime.shutdown().await;
    assert_eq!(
        refusal(&home).await,
        "the session database HOME/sessions.db has format 7, which is newer than this Terret's (1), and was left as \
         it is; upgrade Terret"
    );
}

#[tokio::test]
async fn another_programs_database_is_refused() {
    let home = Home::new();
    std::fs::create_dir(home.folder()).unwrap();
    home.outsider().execute_batch("CREATE TABLE sessions (theirs)").unwrap();
    assert!(refusal(&home).await.contains("another program's database"));
}

#[tokio::test]
async fn a_damaged_file_is_refused() {
    let damages: [fn(&mut Vec<u8>); 3] =
        [|file| file[..100].fill(b'x'), |file| file[8192..].fill(0xab), |file| file.truncate(5000)];
    for damage in damages {
        let home = Home::new();
        home.seed([text("precious")]).await;
        let mut file = std::fs::read(home.database()).unwrap();
        damage(&mut file);
        std::fs::write(home.database(), file).unwrap();
        let error = refusal(&home).await;
        assert!(error.contains("HOME/sessions.db is damaged"), "{error}");
    }
}

#[tokio::test]
async fn a_lock_is_waited_for_and_then_reported() {
    let home = Home::new();
    let id = home.seed([text("a")]).await;
    let ((_runtime, store), outsider) = (home.open().await, home.outsider());
    let (mut writer, next) = (store.claim(&id).await.unwrap(), [record(2, text("b"))]);
    outsider.execute_batch("BEGIN EXCLUSIVE").unwrap();
    assert!(writer.append(&next).await.unwrap_err().to_string().contains("is locked by another process"));

    // The append gives way to the rest of its thread, which reads meanwhile and then unlocks.
    let unlock = async {
        assert_eq!(events(&*store, &id).await, [text("a")]);
        outsider.execute_batch("COMMIT").unwrap();
    };
    tokio::join!(biased; writer.append(&next), unlock).0.unwrap();
    assert_eq!(events(&*store, &id).await, [text("a"), text("b")]);
}

#[tokio::test]
async fn records_that_skip_or_repeat_a_position_are_refused() {
    let home = Home::new();
    let id = home.seed([text("a"), text("b")]).await;
    let (_runtime, store) = home.open().await;
    let mut writer = store.claim(&id).await.unwrap();
    for seqs in [&[2][..], &[4], &[3, 5]] {
        let records: Vec<_> = seqs.iter().map(|seq| record(*seq, text("x"))).collect();
        assert!(writer.append(&records).await.is_err(), "{seqs:?}");
    }
    assert_eq!(events(&*store, &id).await, [text("a"), text("b")]);
}

#[tokio::test]
async fn events_that_cannot_be_read_leave_the_rest_in_place() {
    let home = Home::new();
    let title = |n: u32| Event::Title { title: n.to_string() };
    let id = home.seed([title(1), title(2), title(3), text("four"), text("five"), title(6), title(7)]).await;
    let damage = r#"
        UPDATE events SET body = '{"type":"from_the_future"}' WHERE place & 255 = 2;
        DELETE FROM events WHERE place & 255 = 3;
        UPDATE events SET body = 'fourf' WHERE place & 255 = 4;
        UPDATE events SET body = x'ff00', at = 'never' WHERE place & 255 = 7;"#;
    home.outsider().execute_batch(damage).unwrap();

    let (_runtime, store) = home.open().await;
    store.claim(&id).await.unwrap().append(&[record(8, title(8))]).await.unwrap();
    let lost =
        |n| Event::notice(Level::Warning, format!("Event {n} was skipped: it is damaged, or a newer Terret wrote it."));
    assert_eq!(
        events(&*store, &id).await,
        [title(1), lost(2), lost(3), text("four"), lost(5), title(6), lost(7), title(8)]
    );
}
