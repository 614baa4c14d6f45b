//! From a message to a verdict, and from a verdict to a plan. Pure, and handed the time.
