// SPDX-License-Identifier: MPL-2.0
//! `conceal-labels`. A label that is missed shows a face, so a list has every label that it could be read to have.

use unicode_normalization::UnicodeNormalization;

/// Beside white space, what people put between and round labels. A label may have them too.
const SEPARATORS: &str = ",;:|/\\+&*[](){}<>\"'`‘’‚“”„«»、،";

/// Characters with no look of their own: soft hyphens, joiners, marks of direction, selectors and byte-order marks.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
        || matches!(c, '\u{fe00}'..='\u{fe0f}' | '\u{feff}')
}

/// The words between separators, in one case and one normal form. A hyphen or an underscore in one becomes a space.
fn words(text: &str) -> Vec<String> {
    let folded =
        text.chars().filter(|&c| !is_invisible(c)).nfkd().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    let text: String = folded.nfkd().collect();
    let words = text.split(|c: char| c.is_whitespace() || c.is_control() || SEPARATORS.contains(c));
    let spaced = |word: &str| word.replace(['_', '-', '‐', '–', '—'], " ").trim_matches([' ', '.']).to_owned();
    words.map(spaced).filter(|word| !word.is_empty()).collect()
}

/// A list with no words has every label.
#[derive(Default)]
pub struct LabelList(Vec<String>);

impl LabelList {
    pub fn new(text: &str) -> Self {
        LabelList(words(&text.replace("(string)", " ")))
    }

    /// Whether some of the list's words, in a row, make up `label`.
    fn spells(&self, label: &str) -> bool {
        let label = words(label).join(" ");
        (0..self.0.len()).any(|first| {
            let mut rest = label.as_str();
            for word in &self.0[first..] {
                match rest.strip_prefix(word.as_str()).map(|after| (after, after.strip_prefix(' '))) {
                    Some(("", _)) => return true,
                    Some((_, Some(more))) => rest = more,
                    _ => break,
                }
            }
            false
        })
    }

    /// A label with commas may be a list of synonyms. One that was not UTF-8 could be any label.
    pub fn has(&self, label: &str) -> bool {
        self.0.is_empty()
            || label.contains(char::REPLACEMENT_CHARACTER)
            || self.spells(label)
            || (label.contains(',') && label.split(',').any(|synonym| self.spells(synonym)))
    }
}
