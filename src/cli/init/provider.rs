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

/// It follows Microsoft's `client_guide`.
pub const GRAPH_GUIDE: &str =
    "  5. Under API permissions, add Microsoft Graph's delegated Mail.ReadWrite, Mail.Send and
     Calendars.ReadWrite, and have an administrator consent to them.
For a shared mailbox, or to run as an application that is limited to chosen mailboxes, see docs/microsoft.md.";

pub fn client_guide(issuer: Issuer) -> &'static str {
    match issuer {
        Issuer::Google => {
            "Postroom needs an OAuth client of your own:
  1. Make a project at https://console.cloud.google.com. For the calendar, enable its CalDAV API.
  2. Under Google Auth Platform, choose the audience: Internal on Workspace, else External, and then Publish app.
     An app that is left in Testing loses its sign-in every seven days.
  3. Under Clients, create one of the type Desktop app, and copy its id and secret."
        }
        Issuer::Microsoft => {
            "Microsoft takes no passwords, so Postroom needs an OAuth client of your own:
  1. At https://entra.microsoft.com, under App registrations, register one for the kind of account you have.
  2. Give it the redirect URI http://localhost, of the type Public client (mobile and desktop).
  3. Under Authentication, allow public client flows. It needs no secret.
  4. Copy its application id and, if it is for one organisation only, its directory (tenant) id."
        }
    }
}
