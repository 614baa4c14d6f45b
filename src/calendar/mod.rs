//! Invitations, busy times and availability. Pure.
