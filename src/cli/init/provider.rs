//! What `init` knows of each mail provider.

use clap::ValueEnum;
use clap::builder::PossibleValuesParser;

use crate::config::oauth::Issuer;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Provider {
    /// Gmail or Google Workspace
    #[value(alias = "google")]
    Gmail,
    /// Microsoft 365 or Outlook.com
    #[value(alias = "outlook")]
    Microsoft,
    /// iCloud
    Icloud,
    /// Fastmail
    Fastmail,
    /// Yahoo
    Yahoo,
    /// Proton, through Proton Bridge on this machine
    Proton,
    /// 163, 126 or yeah.net
    #[value(alias = "163")]
    Netease,
    /// QQ or Foxmail
    Qq,
    /// A mailbox that is connected to Unipile
    Unipile,
    /// Any other IMAP server
    #[value(alias = "imap")]
    Other,
}

impl Provider {
    pub fn names() -> PossibleValuesParser {
        PossibleValuesParser::new(Self::value_variants().iter().filter_map(ValueEnum::to_possible_value))
    }

    pub fn of(domain: &str) -> Option<Self> {
        // These have a domain in many countries, such as hotmail.co.uk. Yahoo Japan is another company.
        let brand = domain.split_once('.').filter(|(_, end)| end.split('.').all(|label| label.len() <= 3));
        Some(match (domain, brand.map(|(brand, _)| brand)) {
            ("gmail.com" | "googlemail.com", _) => Self::Gmail,
            ("icloud.com" | "me.com" | "mac.com", _) => Self::Icloud,
            ("proton.me" | "protonmail.com" | "protonmail.ch" | "pm.me", _) => Self::Proton,
            ("163.com" | "126.com" | "yeah.net", _) => Self::Netease,
            ("qq.com" | "vip.qq.com" | "foxmail.com", _) => Self::Qq,
            ("yahoo.co.jp", _) => return None,
            ("ymail.com" | "rocketmail.com", _) | (_, Some("yahoo")) => Self::Yahoo,
            (_, Some("fastmail")) => Self::Fastmail,
            ("msn.com", _) | (_, Some("outlook" | "hotmail" | "live")) => Self::Microsoft,
            _ if domain.ends_with(".onmicrosoft.com") => Self::Microsoft,
            _ => return None,
        })
    }

    /// Such as outlook.com, whose accounts belong to no organisation.
    pub fn is_microsofts_own(domain: &str) -> bool {
        Self::of(domain) == Some(Self::Microsoft) && !domain.ends_with(".onmicrosoft.com")
    }

    /// Its IMAP and SMTP servers, as `host` takes them.
    pub fn servers(self, domain: &str) -> Option<(&'static str, &'static str)> {
        let personal = Self::is_microsofts_own(domain);
        Some(match (self, domain) {
            (Self::Gmail, _) => ("imap.gmail.com", "smtp.gmail.com:465"),
            (Self::Microsoft, _) if personal => ("outlook.office365.com", "smtp-mail.outlook.com:587"),
            (Self::Microsoft, _) => ("outlook.office365.com", "smtp.office365.com:587"),
            (Self::Icloud, _) => ("imap.mail.me.com", "smtp.mail.me.com:587"),
            (Self::Fastmail, _) => ("imap.fastmail.com", "smtp.fastmail.com:465"),
            (Self::Yahoo, _) => ("imap.mail.yahoo.com", "smtp.mail.yahoo.com:465"),
            (Self::Proton, _) => ("127.0.0.1:1143", "127.0.0.1:1025"),
            (Self::Netease, "126.com") => ("imap.126.com", "smtp.126.com:465"),
            (Self::Netease, "yeah.net") => ("imap.yeah.net", "smtp.yeah.net:465"),
            (Self::Netease, _) => ("imap.163.com", "smtp.163.com:465"),
            (Self::Qq, _) => ("imap.qq.com", "smtp.qq.com:465"),
            (Self::Unipile | Self::Other, _) => return None,
        })
    }

    pub fn issuer(self) -> Option<Issuer> {
        match self {
            Self::Gmail => Some(Issuer::Google),
            Self::Microsoft => Some(Issuer::Microsoft),
            _ => None,
        }
    }

    pub fn caldav(self) -> Option<&'static str> {
        match self {
            Self::Icloud => Some("https://caldav.icloud.com"),
            Self::Fastmail => Some("https://caldav.fastmail.com"),
            Self::Yahoo => Some("https://caldav.calendar.yahoo.com"),
            _ => None,
        }
    }

    /// Where the password comes from.
    pub fn password_advice(self) -> &'static str {
        match self {
            Self::Gmail => {
                "Make an app password at https://myaccount.google.com/apppasswords (it needs 2-Step Verification)."
            }
            Self::Icloud => "Make an app-specific password at https://account.apple.com, under Sign-In and Security.",
            Self::Fastmail => "Make an app password for mail and calendars, under Settings, Privacy & Security.",
            Self::Yahoo => "Make an app password at https://login.yahoo.com/account/security.",
            Self::Proton => "Use the password that Bridge shows for this mailbox, not your Proton password.",
            Self::Netease | Self::Qq => {
                "Turn on IMAP/SMTP in the web mail's settings, and use the authorisation code (授权码)."
            }
            Self::Microsoft | Self::Unipile | Self::Other => "If the account has a second factor, use an app password.",
        }
    }

    /// Where its calendar's address comes from.
    pub fn feed_advice(self) -> &'static str {
        match self {
            Self::Gmail => {
                "In Google Calendar's settings, pick the calendar and copy \"Secret address in iCal format\"."
            }
            Self::Microsoft => {
                "In Outlook's settings, under Calendar, Shared calendars, publish one and copy the ICS link."
            }
            _ => "Most calendars give a private .ics address in their sharing settings.",
        }
    }
}
