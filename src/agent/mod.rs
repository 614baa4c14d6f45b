//! The agent: a stored loop in which a model calls tools.

pub mod tool;
pub mod toolbox;
