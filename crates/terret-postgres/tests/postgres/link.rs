//! A network between a node and the server, which a test can break.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

pub(crate) struct Link {
    /// The database's URL, by way of the link.
    pub(crate) url: String,
    /// While this is set, no byte passes and no connection closes.
    pub(crate) cut: watch::Sender<bool>,
    /// The next request that holds this text arrives, and its connection breaks in place of the answer.
    pub(crate) lose_answer_to: Mutex<Option<&'static str>>,
}

impl Link {
    pub(crate) async fn to(url: &str) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut url = url::Url::parse(url).unwrap();
        let server = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap());
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        url.set_query(Some("sslmode=disable"));
        let link = Arc::new(Self { url: url.into(), cut: watch::Sender::new(false), lose_answer_to: Mutex::default() });
        let accepting = link.clone();
        tokio::spawn(async move {
            while let Ok((node, _)) = listener.accept().await {
                tokio::spawn(accepting.clone().carry(node, TcpStream::connect(&server).await.unwrap()));
            }
        });
        link
    }

    async fn carry(self: Arc<Self>, mut node: TcpStream, mut server: TcpStream) -> std::io::Result<()> {
        let (mut request, mut answer, mut doomed) = (Vec::new(), Vec::new(), false);
        loop {
            let read = tokio::select! {
                read = node.read_buf(&mut request) => read,
                read = server.read_buf(&mut answer) => read,
            };
            self.cut.subscribe().wait_for(|cut| !cut).await.unwrap();
            if read? == 0 || doomed && !answer.is_empty() {
                return Ok(());
            }
            doomed |=
                self.lose_answer_to.lock().take_if(|text| String::from_utf8_lossy(&request).contains(*text)).is_some();
            server.write_all(&std::mem::take(&mut request)).await?;
            node.write_all(&std::mem::take(&mut answer)).await?;
        }
    }
}
