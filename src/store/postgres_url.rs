//! The URL by which PostgreSQL is reached, with the protection that its password needs on the way.

use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::config::value::Host;
use crate::config::{ConfigError, unknown};

const SSL_MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

/// sqlx would hand the password to any server, and in plain text if need be. So beyond this machine the server must
/// prove its name, unless the URL or `PGSSLMODE` says otherwise. `variable` reads the environment.
pub fn secured(text: &SecretString, variable: impl Fn(&str) -> Option<String>) -> Result<SecretString, ConfigError> {
    let mut url = Url::parse(text.expose_secret())
        .ok()
        .filter(|url| matches!(url.scheme(), "postgres" | "postgresql"))
        .ok_or_else(|| ConfigError("`database` must be a postgres:// URL; leave it out to use SQLite".into()))?;
    crate::domain::scrub::register(url.password().unwrap_or_default());
    let option = |name: &str| url.query_pairs().filter(|(key, _)| key == name).last().map(|(_, it)| it.into_owned());
    if option("sslmode").or_else(|| option("ssl-mode")).is_some() {
        return Ok(url.as_str().into());
    }
    let in_url = Some(Host::of(&url).0).filter(|host| !host.is_empty());
    let host = option("host").or(in_url).or_else(|| variable("PGHOST"));
    let address = option("hostaddr").or_else(|| variable("PGHOSTADDR"));
    // A path, written out or percent-encoded, names a Unix socket.
    let is_local = |host: String| host.starts_with(['/', '%']) || Host(host.to_lowercase()).is_loopback();
    let mode = match variable("PGSSLMODE").map(|mode| mode.to_lowercase()) {
        // sqlx would take a mistyped one for `prefer`.
        Some(mode) if !SSL_MODES.contains(&mode.as_str()) => {
            return Err(ConfigError(format!("PGSSLMODE: {}", unknown::value(&mode, &SSL_MODES))));
        }
        Some(mode) => mode,
        None if host.into_iter().chain(address).all(is_local) => "prefer".into(),
        None => "verify-full".into(),
    };
    url.query_pairs_mut().append_pair("sslmode", &mode);
    Ok(url.as_str().into())
}

/// What to do about a connection that failed.
pub fn advice(error: &sqlx::Error) -> &'static str {
    let cause = if let sqlx::Error::Io(error) = error { error.get_ref() } else { None };
    if matches!(error, sqlx::Error::Tls(_)) || cause.is_some_and(|cause| cause.is::<rustls::Error>()) {
        "cannot verify the database's server; name its certificate authority's file with `sslrootcert` in the URL or \
         PGSSLROOTCERT, or choose another `sslmode`"
    } else {
        "cannot reach the database; check `database`"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(url: &str, variables: &[(&str, &str)]) -> Result<String, String> {
        let variable = |name: &str| variables.iter().find(|(set, _)| *set == name).map(|(_, it)| (*it).to_owned());
        let url = secured(&url.into(), variable).map_err(|error| error.0)?;
        Ok(url.expose_secret().rsplit_once("mode=").unwrap().1.into())
    }

    #[test]
    fn a_server_beyond_this_machine_must_prove_its_name_wherever_it_is_named() {
        for (url, variables, expected) in [
            ("postgres://db.example.com/a", &[][..], "verify-full"),
            ("postgres://localhost/a?host=db.example.com", &[], "verify-full"),
            ("postgres://localhost/a?hostaddr=203.0.113.7", &[], "verify-full"),
            ("postgres:///a", &[("PGHOST", "db.example.com")], "verify-full"),
            ("postgres://localhost/a", &[("PGHOSTADDR", "203.0.113.7")], "verify-full"),
            ("postgres://[::1]/a", &[("PGHOST", "db.example.com")], "prefer"),
            ("postgres:///a?host=/run/postgresql", &[], "prefer"),
            ("postgres://%2Frun%2Fpostgresql/a", &[], "prefer"),
        ] {
            assert_eq!(mode(url, variables).unwrap(), expected, "{url} {variables:?}");
        }
    }

    #[test]
    fn the_url_beats_the_variable_which_beats_the_default() {
        let given = |url, value| mode(url, &[("PGSSLMODE", value)]);
        assert_eq!(given("postgres://db.example.com/a", "require").unwrap(), "require");
        assert_eq!(given("postgres://localhost/a", "Verify-Full").unwrap(), "verify-full");
        assert_eq!(given("postgres://db.example.com/a?sslmode=disable", "require").unwrap(), "disable");
        assert!(given("postgres://db.example.com/a", "verify_full").unwrap_err().contains("nearest is `verify-full`"));
    }
}
