//! Between Slack's markup and plain text.

/// `text` with nothing in it that Slack would act on, in at most `limit` characters.
///
/// Characters are counted in UTF-16, which is the larger of the two ways that Slack might count.
pub fn escape(text: &str, limit: usize) -> String {
    let (mut escaped, mut length, mut before_ellipsis) = (String::new(), 0, 0);
    for c in text.chars() {
        let mut buffer = [0; 4];
        let piece = match c {
            '&' => "&amp;",
            '<' => "&lt;",
            '>' => "&gt;",
            _ => c.encode_utf8(&mut buffer),
        };
        length += piece.encode_utf16().count();
        if length > limit {
            escaped.truncate(before_ellipsis);
            escaped.push('…');
            break;
        }
        escaped.push_str(piece);
        if length < limit {
            before_ellipsis = escaped.len();
        }
    }
    escaped
}

/// What a message says, without its entities and its tokens in angle brackets.
pub fn plain(markup: &str) -> String {
    let (mut text, mut rest) = (String::new(), markup);
    while let Some((before, after)) = rest.split_once('<')
        && let Some((token, after)) = after.split_once('>')
    {
        text.push_str(before);
        text.push_str(&spell(token));
        rest = after;
    }
    text.push_str(rest);
    // The ampersand comes last, so that a typed "&lt;" stays as typed.
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

fn spell(token: &str) -> String {
    let (target, label) = token.split_once('|').unwrap_or((token, ""));
    let name = |id: &str| if label.is_empty() { id } else { label.trim_start_matches('@') }.to_owned();
    match target.split_at_checked(1) {
        Some((sign @ ("@" | "#"), id)) => format!("{sign}{}", name(id)),
        Some(("!", command)) if command.starts_with("date^") => label.to_owned(),
        Some(("!", command)) => format!("@{}", name(command)),
        _ => {
            let address = target.strip_prefix("mailto:").or(target.strip_prefix("tel:")).unwrap_or(target);
            // Slack links a bare "example.com" by itself. Any other label may disguise where it leads.
            if label.is_empty() || label == address {
                address.to_owned()
            } else if address.split_once("://").is_some_and(|(_, bare)| bare == label) {
                label.to_owned()
            } else {
                format!("{label} ({address})")
            }
        }
    }
}
