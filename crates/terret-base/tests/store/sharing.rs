//! One file, and several stores.

use std::os::unix::fs::PermissionsExt;

use crate::*;

#[test]
fn many_can_make_the_database_and_write_to_it_at_once() {
    for _ in 0..5 {
        let (home, start) = (Home::new(), std::sync::Barrier::new(6));
        let log: Vec<_> = (0..50).map(|n| text(n.to_string())).collect();
        let write = || {
            start.wait();
            tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
                let id = home.seed(log.clone()).await;
                assert_eq!(events(&*home.open().await.1, &id).await, log);
            });
        };
        std::thread::scope(|threads| (0..6).for_each(|_| drop(threads.spawn(write))));
    }
}

#[tokio::test]
async fn a_claim_holds_against_other_stores_and_only_for_its_session() {
    let home = Home::new();
    let ((_first, one), (_second, other)) = (home.open().await, home.open().await);
    let ids = futures::future::join_all((0..1100).map(|_| add(&*one, []))).await;
    let mut writers = futures::future::try_join_all(ids[1..].iter().map(|id| one.claim(id))).await.unwrap();
    assert!(matches!(other.claim(&ids[1]).await, Err(StoreError::Busy)));
    assert!(matches!(other.delete(&ids[1]).await, Err(StoreError::Busy)));
    other.claim(&ids[0]).await.unwrap();
    writers.remove(0);
    other.claim(&ids[1]).await.unwrap();
    assert!(matches!(other.claim(&ids[2]).await, Err(StoreError::Busy)));
}

#[tokio::test]
async fn not_even_a_lost_lock_file_lets_two_writers_mix() {
    let home = Home::new();
    let id = home.seed([]).await;
    let ((_first, one), (_second, other)) = (home.open().await, home.open().await);
    let mut late = one.claim(&id).await.unwrap();
    std::fs::remove_file(home.folder().join("sessions.db-lock")).unwrap();
    other.claim(&id).await.unwrap().append(&[record(1, text("first"))]).await.unwrap();
    assert!(matches!(late.append(&[record(1, text("second"))]).await, Err(StoreError::Fenced)));
    assert_eq!(events(&*one, &id).await, [text("first")]);
}

#[tokio::test]
async fn the_files_are_private_and_few() {
    let home = Home::new();
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let files = || {
        let files = home.folder().read_dir().unwrap().map(|file| file.unwrap());
        let mut files: Vec<_> =
            files.map(|file| format!("{} {:o}", file.file_name().display(), mode(&file.path()))).collect();
        files.sort();
        files
    };
    let (runtime, store) = home.open().await;
    assert!(!home.folder().exists(), "mounting touches nothing");
    add(&*store, [text("secret")]).await;
    assert_eq!(mode(&home.folder()), 0o700);
    assert_eq!(files(), ["sessions.db 600", "sessions.db-lock 600", "sessions.db-shm 600", "sessions.db-wal 600"]);
    runtime.shutdown().await;
    assert_eq!(files(), ["sessions.db 600", "sessions.db-lock 600"]);

    std::fs::set_permissions(home.database(), std::fs::Permissions::from_mode(0o644)).unwrap();
    let (_runtime, store) = home.open().await;
    add(&*store, []).await;
    assert_eq!(files(), ["sessions.db 600", "sessions.db-lock 600", "sessions.db-shm 600", "sessions.db-wal 600"]);
}

#[tokio::test]
async fn a_file_that_has_left_the_write_ahead_log_stays_so() {
    let home = Home::new();
    let id = home.seed([text("kept")]).await;
    for config in [json!({"wal": false, "path": "home/sessions.db"}), json!({"path": home.database()})] {
        let (runtime, store) = mount(home.0.path(), "Terret::Store::SQLite", config).await;
        assert_eq!(events(&*store, &id).await, [text("kept")]);
        assert!(!home.folder().join("sessions.db-wal").exists());
        runtime.shutdown().await;
    }
}
