// SPDX-License-Identifier: MPL-2.0
//! Keeps passwords out of messages.

const HIDDEN: &str = "***";
/// The ends of the names of properties and of query parameters.
const FIELDS: [&str; 7] = ["password=", "passwd=", "pwd=", "pass=", "passphrase=", "-pw=", "token="];

/// People leave `/`, `:` and `@` unescaped in passwords, so one runs from the first colon to the last `@`.
fn without_user_password(word: &str) -> Option<String> {
    let user = word.find("://")? + 3;
    let (start, end) = (user + word[user..].find(':')? + 1, word.rfind('@')?);
    (start <= end).then(|| format!("{}{HIDDEN}{}", &word[..start], &word[end..]))
}

fn without_field(part: &str) -> Option<String> {
    let lower = part.to_ascii_lowercase();
    let start = FIELDS.iter().filter_map(|field| Some(lower.find(field)? + field.len())).min()?;
    let end = part.trim_end_matches(|last: char| last == '&' || last.is_whitespace()).len();
    Some(format!("{}{HIDDEN}{}", &part[..start], &part[end..]))
}

pub fn hidden(text: &str) -> String {
    let hide = |word: &str| {
        let word = without_user_password(word).unwrap_or(word.into());
        word.split_inclusive('&').map(|part| without_field(part).unwrap_or(part.into())).collect::<String>()
    };
    text.split_inclusive(char::is_whitespace).map(hide).collect()
}
