//! Which URLs a provider takes for an endpoint.

use std::net::IpAddr;

use url::{Host, Url};
use webhook_core::client::is_loopback;

use super::{Refusal, refuse};

/// Providers take only HTTPS. The mock also takes HTTP to this machine.
pub fn check_url(url: &str) -> Result<(), Refusal> {
    match Url::parse(url) {
        Ok(url) if url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url)) => {
            Ok(())
        }
        _ => refuse(422, "INVALID_URL", "the URL must be HTTPS, or HTTP on loopback"),
    }
}

/// Whether `url` names a private network other than this machine, as far as it shows without DNS.
pub fn is_private(url: &str) -> bool {
    let url = Url::parse(url).ok().filter(|url| !is_loopback(url));
    url.as_ref().and_then(Url::host).is_some_and(|host| match host {
        Host::Ipv4(address) => is_private_address(address.into()),
        Host::Ipv6(address) => is_private_address(address.to_canonical()),
        Host::Domain(name) => {
            let name = name.trim_end_matches('.');
            let suffixes = [".local", ".internal", ".lan", ".home.arpa"];
            !name.contains('.') || suffixes.iter().any(|suffix| name.ends_with(suffix))
        }
    })
}

fn is_private_address(address: IpAddr) -> bool {
    address.is_unspecified()
        || match address {
            IpAddr::V4(address) => {
                let is_carrier_grade_nat = matches!(address.octets(), [100, 64..128, ..]);
                address.is_private() || address.is_link_local() || is_carrier_grade_nat
            }
            IpAddr::V6(address) => address.is_unique_local() || address.is_unicast_link_local(),
        }
}
