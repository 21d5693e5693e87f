//! Wildcard patterns.

/// Whether `text` fits `pattern` in any letter case. `*` is any run of bytes and `?` is one.
pub fn matches(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
    let (mut in_pattern, mut in_text) = (0, 0);
    // Only the latest star ever has to give way, which keeps the work quadratic at worst.
    let mut after_star = None;
    while in_text < text.len() {
        match pattern.get(in_pattern) {
            Some(b'*') => {
                in_pattern += 1;
                after_star = Some((in_pattern, in_text));
            }
            Some(byte) if *byte == b'?' || byte.eq_ignore_ascii_case(&text[in_text]) => {
                in_pattern += 1;
                in_text += 1;
            }
            _ => {
                let Some((resume, taken)) = after_star else { return false };
                (in_pattern, in_text) = (resume, taken + 1);
                after_star = Some((in_pattern, in_text));
            }
        }
    }
    pattern[in_pattern..].iter().all(|&byte| byte == b'*')
}
