//! Which entry of `[agent.permissions]` applies to a tool. Pure.

use std::collections::BTreeMap;

use super::tool::{Permission, Spec};
use crate::domain::rights::matches;

/// A tool's own name decides, else the longest pattern. No pattern switches on a tool that is off by default.
pub fn permission(policy: &BTreeMap<String, Permission>, spec: &Spec) -> Permission {
    let fitting =
        policy.iter().filter(|(pattern, _)| spec.permission != Permission::Deny && matches(pattern, &spec.name));
    let longest = fitting.min_by_key(|(pattern, permission)| (std::cmp::Reverse(pattern.len()), **permission));
    policy.get(&spec.name).or(longest.map(|(_, permission)| permission)).copied().unwrap_or(spec.permission)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_entry_decides_and_no_pattern_switches_a_tool_on() {
        use Permission::{Allow, Approve, Deny, Trust};
        let policy = [("*", Allow), ("git_*", Approve), ("git_*_issue", Deny), ("git_get_issue", Trust), ("on", Allow)];
        let policy = policy.into_iter().map(|(pattern, permission)| (pattern.to_owned(), permission)).collect();
        let of = |name, default| permission(&policy, &Spec::new::<BTreeMap<String, u8>>(name, "").permission(default));
        assert_eq!(
            ["git_issue", "git_close_issue", "git_get_issue"].map(|name| of(name, Allow)),
            [Approve, Deny, Trust]
        );
        assert_eq!([of("off", Deny), of("on", Deny), of("other", Approve)], [Deny, Allow, Allow]);
    }
}
