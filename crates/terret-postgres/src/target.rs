//! Reading the row's `url`.

use std::net::IpAddr;
use std::time::Duration;

use terret_core::kernel::Host;
use tokio_postgres::Config;
use tokio_postgres::config::{Host as Server, SslMode};

use crate::database::with_causes;
use crate::tls::{Trust, Verify};

/// A server that does not acknowledge for this long is taken to be gone.
const SILENCE: Duration = Duration::from_secs(10);
const SETTINGS: &str = r"-c default_transaction_isolation=read\ committed -c jit=off -c tcp_user_timeout=30s";

/// No message repeats the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BadUrl {
    #[error("`url` must look like postgres://user:password@host/database")]
    Shape,
    #[error("`url` cannot be used: {0}")]
    Invalid(String),
    #[error("`sslmode` in `url` must be disable, allow, prefer, require, verify-ca or verify-full")]
    SslMode,
}

/// A database, and how to reach it.
pub(crate) struct Target {
    pub(crate) config: Config,
    pub(crate) trust: Trust,
    /// Such as `db.example.com/terret`.
    pub(crate) name: String,
}

impl Target {
    pub(crate) fn parse(url: &str, host: &Host) -> Result<Self, BadUrl> {
        let rest = ["postgres://", "postgresql://"].iter().find_map(|scheme| url.trim().strip_prefix(scheme));
        let (address, query) = rest.map(|rest| rest.split_once('?').unwrap_or((rest, ""))).ok_or(BadUrl::Shape)?;
        if address.matches('@').count() > 1 {
            return Err(BadUrl::Invalid("write an `@` in a name or password as %40".into()));
        }
        // The driver does not know these two.
        let is_ours = |pair: &&str| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert=");
        let ours = |key| url::form_urlencoded::parse(query.as_bytes()).find(|pair| pair.0 == key).map(|pair| pair.1);
        let others = query.split('&').filter(|pair| !is_ours(pair)).collect::<Vec<_>>().join("&");
        let parsed = format!("postgres://{address}?{others}").parse::<Config>();
        let mut config = parsed.map_err(|error| BadUrl::Invalid(with_causes(&error)))?;

        if let (None, Some(password)) = (config.get_password(), host.var("PGPASSWORD")) {
            config.password(password);
        }
        config.get_password().inspect(|password| host.keep_secret(&String::from_utf8_lossy(password)));
        let options = format!("{SETTINGS} {}", config.get_options().unwrap_or_default());
        let application = config.get_application_name().unwrap_or("terret").to_owned();
        config.options(options).application_name(application).tcp_user_timeout(SILENCE).keepalives_idle(SILENCE);

        let roots = ours("sslrootcert");
        let local = config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        let usual = if local && roots.is_none() { "prefer" } else { "verify-full" };
        let ca_file = roots.as_deref().filter(|roots| *roots != "system").map(|path| host.expand(path));
        let loose = match (&roots, &ca_file) {
            (None, _) => Verify::Nothing,
            (Some(_), Some(_)) => Verify::Issuer,
            (Some(_), None) => Verify::Name,
        };
        let (mode, verify) = match ours("sslmode").as_deref().unwrap_or(usual) {
            "disable" => (SslMode::Disable, Verify::Nothing),
            "allow" | "prefer" => (SslMode::Prefer, loose),
            "require" => (SslMode::Require, loose),
            // Anyone can get a certificate from one of the system's issuers.
            "verify-ca" if ca_file.is_some() => (SslMode::Require, Verify::Issuer),
            "verify-ca" | "verify-full" => (SslMode::Require, Verify::Name),
            _ => return Err(BadUrl::SslMode),
        };
        config.ssl_mode(mode);

        let server = match config.get_hosts().first().ok_or(BadUrl::Shape)? {
            Server::Tcp(name) => name.clone(),
            Server::Unix(folder) => folder.display().to_string(),
        };
        let name = format!("{server}/{}", config.get_dbname().unwrap_or_default());
        Ok(Self { config, trust: Trust { verify, ca_file }, name })
    }
}

fn is_local(server: &Server) -> bool {
    match server {
        Server::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback()),
        Server::Unix(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host() -> Host {
        Host::new("/".into(), [("PGPASSWORD", "from-the-environment")])
    }

    #[test]
    fn a_remote_server_is_verified_unless_the_url_says_otherwise() {
        for (rest, mode, verify) in [
            ("db.example/t", SslMode::Require, Verify::Name),
            ("localhost/t?hostaddr=192.0.2.1", SslMode::Require, Verify::Name),
            ("localhost:1,db.example:2/t", SslMode::Require, Verify::Name),
            ("127.0.0.1/t", SslMode::Prefer, Verify::Nothing),
            ("/t?host=/run/postgresql", SslMode::Prefer, Verify::Nothing),
            ("db.example/t?sslmode=disable", SslMode::Disable, Verify::Nothing),
            ("db.example/t?sslmode=require", SslMode::Require, Verify::Nothing),
            ("db.example/t?sslmode=require&sslrootcert=ca.pem&port=1", SslMode::Require, Verify::Issuer),
            ("db.example/t?sslmode=verify-ca&sslrootcert=system", SslMode::Require, Verify::Name),
        ] {
            let target = Target::parse(&format!("postgres://me@{rest}"), &host()).unwrap();
            assert_eq!((target.config.get_ssl_mode(), target.trust.verify), (mode, verify), "{rest}");
        }
    }

    #[test]
    fn a_password_is_kept_secret_and_is_in_no_error() {
        let host = host();
        Target::parse("postgres://me:open%20sesame@db.example/t", &host).unwrap();
        Target::parse("postgres://me@db.example/t", &host).unwrap();
        assert_eq!(*host.secrets(), ["open sesame", "from-the-environment"]);
        for url in
            ["me:sesame@h", "postgres://me:x@sesame@h", "postgres://me:sesame@h:x", "postgres://me:sesame@h?sslmode=x"]
        {
            let error = Target::parse(url, &host).err().unwrap().to_string();
            assert!(error.contains("`url`") && !error.contains("sesame"), "{error}");
        }
    }
}
