//! Whether a mail comes from the owner's own organisation.

use super::Context;
use super::owner_word::is_forged;
use crate::domain::message::Message;
use crate::domain::rule::{domain_of, is_within};
use crate::domain::verdict::{Reason, Signal};

/// The domains at which anybody can get an address. `name.*` stands for that name in every country.
const PUBLIC_PROVIDERS: &str = include_str!("public_providers.txt");

/// Says so if the sender is of the team, or has an address at one of the owner's domains, or under it.
pub fn reason(message: &Message, context: &Context) -> Option<Reason> {
    if context.rules.no_colleagues || is_forged(message.mail.as_ref()?, context) {
        return None;
    }
    let from = message.mail_from()?;
    let mut domains = context.owner.addresses.iter().map(|address| domain_of(address).to_lowercase());
    let shared = domains.find(|domain| is_within(domain_of(&from), domain) && !is_public(domain));
    let text = match shared {
        _ if context.owner.has_address(&from) => "It comes from your own address.".into(),
        _ if context.owner.is_of_the_team(&from) => "It comes from somebody of your team.".into(),
        Some(domain) => format!("It comes from a colleague at {domain}."),
        None => return None,
    };
    Some(Reason::new(Signal::Colleague, text))
}

fn is_public(domain: &str) -> bool {
    let is_suffix = |suffix: &str| suffix.split('.').all(|part| part.len() <= 3);
    let mut providers = PUBLIC_PROVIDERS.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    providers.any(|provider| match provider.strip_suffix('*') {
        Some(name) => domain.strip_prefix(name).is_some_and(is_suffix),
        None => is_within(domain, provider),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::person::Person;
    use crate::domain::rule::Rules;

    fn is_colleague(owner: &str, headers: &str, rules: &Rules) -> bool {
        let owner = Person { addresses: vec![owner.into()], ..Person::sample() };
        let message = crate::mail::parse(format!("{headers}\n\nHello\n").as_bytes()).unwrap();
        reason(&message, &Context { rules, ..Context::plain(&owner) }).is_some()
    }

    #[test]
    fn a_colleague_shares_a_domain_that_is_no_public_providers() {
        for (owner, from, expected) in [
            ("sam@example.com", "Kim@Example.COM", true),
            ("sam@example.com", "kim@sales.example.com", true),
            ("sam@example.com", "kim@notexample.com", false),
            ("sam@example.com", "kim@example.com.example.org", false),
            ("sam@gmail.com", "kim@gmail.com", false),
            ("sam@gmail.com", "sam@gmail.com", true),
            ("sam@yahoo.co.jp", "kim@yahoo.co.jp", false),
            ("sam@vip.163.com", "kim@vip.163.com", false),
            ("sam@live.example.com", "kim@live.example.com", true),
        ] {
            assert_eq!(is_colleague(owner, &format!("From: {from}"), Rules::NONE), expected, "{from}");
        }
    }

    #[test]
    fn a_forged_address_and_the_acceptance_run_make_nobody_a_colleague() {
        let forged = "Authentication-Results: mx.example.com; dmarc=fail\nFrom: kim@example.com";
        assert!(!is_colleague("sam@example.com", forged, Rules::NONE));
        let rules = Rules { no_colleagues: true, ..Rules::default() };
        assert!(!is_colleague("sam@example.com", "From: sam@example.com", &rules));
    }
}
