//! `format=flowed` (RFC 3676): a line that ends in a space goes on in the next one.

/// Joins the lines of each paragraph. With `delete_space`, the mailer added that space, perhaps inside a word.
pub fn join(text: &str, delete_space: bool) -> String {
    let mut joined = String::with_capacity(text.len());
    // The quotation depth of the paragraph that is still open.
    let mut open = None;
    for line in text.lines() {
        let words = line.trim_start_matches('>');
        let depth = line.len() - words.len();
        let words = words.strip_prefix(' ').unwrap_or(words);
        let is_signature = words == "-- ";
        if open != Some(depth) || is_signature {
            joined.extend(open.map(|_| '\n'));
            joined.extend(std::iter::repeat_n('>', depth).chain((depth > 0).then_some(' ')));
        }
        let flowing = words.strip_suffix(' ').filter(|_| !is_signature);
        joined.push_str(flowing.filter(|_| delete_space).unwrap_or(words));
        open = flowing.map(|_| depth);
        joined.extend(open.is_none().then_some('\n'));
    }
    joined
}
