use std::sync::Arc;

use crate::log::{Store, StoreError};

/// Checks that a store keeps the [`Store`] contract, and panics if it does not. The store must be empty.
pub async fn store_contract(store: Arc<dyn Store>) {
    let missing = crate::log::SessionId("missing".into());
    assert!(matches!(store.info(&missing).await, Err(StoreError::NotFound)));
}
