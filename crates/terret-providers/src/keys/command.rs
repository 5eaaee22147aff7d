use std::io;
use std::process::Stdio;
use std::time::Duration;

use terret_core::kernel::Host;
use terret_core::text;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::Command;

use super::KeyError;

/// Long enough to unlock a password manager.
const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_LINE: u64 = 16 << 10;

/// Runs a credential command, and gives the first line that it prints.
pub(super) async fn first_line(command: &str, host: &Host) -> Result<String, KeyError> {
    let fault = match tokio::time::timeout(PATIENCE, run(command, host)).await {
        Ok(Ok(key)) if !key.trim().is_empty() => return Ok(key),
        Ok(Ok(_)) => "printed no key".into(),
        Ok(Err(error)) => format!("failed: {error}"),
        Err(_) => format!("did not finish within {} seconds", PATIENCE.as_secs()),
    };
    Err(KeyError::Command(fault))
}

async fn run(command: &str, host: &Host) -> io::Result<String> {
    let mut child = Command::new("/bin/sh")
        .args(["-c", command])
        .env_clear()
        .envs(host.child_env())
        // Not the project, where an agent may have written whatever a relative path names.
        .current_dir(host.user_home().filter(|home| home.is_dir()).unwrap_or("/".as_ref()))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let (mut stdout, mut stderr) = (child.stdout.take(), child.stderr.take());
    let (key, status) = tokio::try_join!(line(stdout.as_mut()), child.wait())?;
    if status.success() {
        return Ok(key);
    }
    Err(io::Error::other(format!("{} ({status})", text::headline(&line(stderr.as_mut()).await?, 300))))
}

/// One line, and not the whole pipe: an agent that the command leaves running would hold that open.
async fn line(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut line = String::new();
    if let Some(pipe) = pipe {
        BufReader::new(pipe.take(LONGEST_LINE)).read_line(&mut line).await?;
    }
    Ok(line)
}
