//! What connectors share to reach a service: TCP, TLS, HTTP and SMTP, each with a deadline and a receipt.

pub mod http;
pub mod refusal;
pub mod silence;
pub mod smtp;
pub mod tls;

use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;

use secrecy::SecretString;

use crate::config::secret::Secret;
use crate::config::value::{Endpoint, Tls};
use crate::domain::failure::Failure;
use crate::evidence::receipt::{Provenance, Receipts};

/// A credential's value. A missing one leaves a receipt, as a refused one would.
pub async fn credential(secret: &Secret, service: &'static str, receipts: &Receipts) -> Result<SecretString, Failure> {
    secret.reveal().await.inspect_err(|_| receipts.begin(service, "read credential").answered(false))
}

/// The provenance of a call to `peer`, given whether the system's roots verified it.
pub fn provenance(publicly_verified: bool, peer: Option<SocketAddr>) -> Provenance {
    if publicly_verified && peer.is_some_and(|peer| is_public(peer.ip())) {
        Provenance::Provider
    } else {
        Provenance::Local
    }
}

pub fn publicly_verified(endpoint: &Endpoint) -> bool {
    endpoint.tls != Tls::None && endpoint.ca_file.is_none() && endpoint.pinned_certificate.is_none()
}

/// Makes a shared value once. A failure is not kept, since its cause, such as a lack of file descriptors, may pass.
pub fn cached<T: Clone, E>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    match cell.get() {
        Some(made) => Ok(made.clone()),
        None => make().map(|made| cell.get_or_init(|| made).clone()),
    }
}

fn is_public(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => {
            let carrier_grade = matches!(ip.octets(), [100, 64..=127, ..]);
            !(ip.is_loopback() || ip.is_private() || ip.is_link_local() || ip.is_unspecified() || carrier_grade)
        }
        IpAddr::V6(ip) => {
            !(ip.is_loopback() || ip.is_unique_local() || ip.is_unicast_link_local() || ip.is_unspecified())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_to_set_up_is_not_kept_and_a_success_is() {
        let cell = OnceLock::new();
        let made = [Err("no descriptors"), Ok(1), Ok(2), Err("none again")].map(|attempt| cached(&cell, || attempt));
        assert_eq!(made, [Err("no descriptors"), Ok(1), Ok(1), Ok(1)]);
    }

    #[test]
    fn only_a_verified_public_peer_is_a_provider() {
        let of = |verified, ip: &str| provenance(verified, Some(SocketAddr::new(ip.parse().unwrap(), 443)));
        assert_eq!(of(true, "203.0.113.7"), Provenance::Provider);
        assert_eq!(of(false, "203.0.113.7"), Provenance::Local);
        for ip in ["127.0.0.9", "10.1.2.3", "192.168.0.2", "100.64.0.1", "::1", "::ffff:127.0.0.1", "fd00::1"] {
            assert_eq!(of(true, ip), Provenance::Local, "{ip}");
        }
    }
}
