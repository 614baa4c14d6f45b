//! The demo's mails, some of which also warm up triage.

pub const INVITATION_FREE: &str = include_str!("invitation-free.eml");
pub const INVITATION_CLASH: &str = include_str!("invitation-clash.eml");
pub const COMPLAINT: &str = include_str!("complaint.eml");
pub const PROMOTION: &str = include_str!("promotion.eml");
pub const RECEIPT: &str = include_str!("receipt.eml");
pub const PERSONAL: &str = include_str!("personal.eml");
