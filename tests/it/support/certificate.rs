//! Certificates for 127.0.0.1, made by openssl.

use std::path::PathBuf;

use super::process::{Home, run};

#[derive(Clone, Copy)]
pub enum Issuer {
    PrivateCa,
    /// Marked CA:TRUE, like Proton Bridge's, which only pinning can accept.
    Itself,
}

pub struct Certificate {
    pub pem: PathBuf,
    pub key: PathBuf,
    /// The issuer's certificate.
    pub ca: PathBuf,
}

impl Certificate {
    pub fn issue(home: &Home, issuer: Issuer) -> Self {
        let request = |name: &str, rest: &str| {
            let common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
            let arguments = format!("{common} -subj /CN={name} -keyout {name}.key -out {name}.pem {rest}");
            run(home.command("openssl").args(arguments.split_whitespace()));
            home.path().join(format!("{name}.pem"))
        };
        let server = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical";
        let ca = match issuer {
            Issuer::Itself => request("server", &format!("{server},CA:TRUE")),
            Issuer::PrivateCa => {
                let ca = request("ca", "");
                request("server", &format!("{server},CA:FALSE -CA ca.pem -CAkey ca.key"));
                ca
            }
        };
        Self { pem: home.path().join("server.pem"), key: home.path().join("server.key"), ca }
    }
}
