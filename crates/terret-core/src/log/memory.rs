use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{ListQuery, Record, Seq, SessionId, SessionInfo, Store, StoreError, Writer};

/// A store that lasts as long as the process. It is also the shortest statement of the [`Store`] contract.
#[derive(Default)]
pub struct MemoryStore {
    sessions: Mutex<HashMap<SessionId, Arc<Mutex<Stored>>>>,
}

struct Stored {
    info: SessionInfo,
    records: Vec<Arc<Record>>,
    claimed: bool,
}

struct Claim(Arc<Mutex<Stored>>);

impl MemoryStore {
    fn find(&self, id: &SessionId) -> Result<Arc<Mutex<Stored>>, StoreError> {
        self.sessions.lock().get(id).cloned().ok_or(StoreError::NotFound)
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn create(&self, info: &SessionInfo) -> Result<(), StoreError> {
        let records = match &info.fork {
            Some(fork) => self.find(&fork.of)?.lock().records.iter().take(fork.at as usize).cloned().collect(),
            None => Vec::new(),
        };
        let mut sessions = self.sessions.lock();
        if sessions.contains_key(&info.id) {
            return Err(StoreError::Exists);
        }
        sessions.insert(info.id.clone(), Arc::new(Mutex::new(Stored { info: info.clone(), records, claimed: false })));
        Ok(())
    }

    async fn info(&self, id: &SessionId) -> Result<SessionInfo, StoreError> {
        Ok(self.find(id)?.lock().info.clone())
    }

    async fn list(&self, query: &ListQuery) -> Result<Vec<SessionInfo>, StoreError> {
        let wanted = |info: &SessionInfo| {
            info.parent.is_none()
                && query.cwd.as_ref().is_none_or(|cwd| *cwd == info.cwd)
                && (query.owner.is_none() || query.owner == info.owner)
                && query.after.as_ref().is_none_or(|(updated, id)| (info.updated, &info.id) < (*updated, id))
        };
        let mut found: Vec<_> = self.sessions.lock().values().map(|s| s.lock().info.clone()).filter(wanted).collect();
        found.sort_by_key(|info| Reverse((info.updated, info.id.clone())));
        found.truncate(query.limit.unwrap_or(usize::MAX));
        Ok(found)
    }

    async fn read(&self, id: &SessionId, after: Seq, limit: usize) -> Result<Vec<Record>, StoreError> {
        Ok(self.find(id)?.lock().records.iter().skip(after as usize).take(limit).map(|r| Record::clone(r)).collect())
    }

    async fn claim(&self, id: &SessionId) -> Result<Box<dyn Writer>, StoreError> {
        let stored = self.find(id)?;
        if std::mem::replace(&mut stored.lock().claimed, true) {
            return Err(StoreError::Busy);
        }
        Ok(Box::new(Claim(stored)))
    }

    async fn delete(&self, id: &SessionId) -> Result<(), StoreError> {
        let mut sessions = self.sessions.lock();
        if sessions.get(id).is_some_and(|stored| stored.lock().claimed) {
            return Err(StoreError::Busy);
        }
        let mut doomed = vec![id.clone()];
        while let Some(id) = doomed.pop() {
            sessions.remove(&id);
            let children = sessions.iter().filter(|(_, stored)| stored.lock().info.parent.as_ref() == Some(&id));
            doomed.extend(children.map(|(child, _)| child.clone()));
        }
        Ok(())
    }

    async fn changed(&self, _id: &SessionId) {
        std::future::pending().await
    }
}

#[async_trait]
impl Writer for Claim {
    async fn append(&mut self, records: &[Record]) -> Result<(), StoreError> {
        let mut stored = self.0.lock();
        if let (Some(title), _) = SessionInfo::changes(records) {
            stored.info.title = Some(title.to_owned());
        }
        if let (_, Some(updated)) = SessionInfo::changes(records) {
            stored.info.updated = updated;
        }
        stored.records.extend(records.iter().cloned().map(Arc::new));
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.lock().claimed = false;
    }
}
