//! Parses the Python literal in a `.npy` header, in one pass.

/// The limit on nesting, which bounds the parser's stack. A numeric dtype needs three levels, and each level of a
/// structured dtype two more.
const MAX_DEPTH: usize = 64;

/// A value that borrows from the header's text.
#[derive(Debug, PartialEq)]
pub enum Literal<'t> {
    /// The text between the quotes. Escapes are left as they are, since no key or numeric dtype needs one.
    String(&'t [u8]),
    /// A number or a constant, such as `3` or `True`.
    Word(&'t [u8]),
    Tuple(Vec<Self>),
    List(Vec<Self>),
    Dict(Vec<(Self, Self)>),
}

impl<'t> Literal<'t> {
    /// Returns `None` unless all of `text` is one literal.
    pub fn parse(text: &'t [u8]) -> Option<Self> {
        let mut parser = Parser { rest: text };
        parser.value(0).filter(|_| parser.peek().is_none())
    }

    /// A dict's value for a key. As in Python, the last of equal keys counts.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Dict(pairs) = self else { return None };
        pairs.iter().rfind(|pair| pair.0 == Literal::String(key.as_bytes())).map(|pair| &pair.1)
    }

    /// The items of a tuple or a list.
    pub fn items(&self) -> Option<&[Self]> {
        match self {
            Self::Tuple(items) | Self::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn boolean(&self) -> Option<bool> {
        match self {
            Self::Word(b"True") => Some(true),
            Self::Word(b"False") => Some(false),
            _ => None,
        }
    }

    pub fn integer(&self) -> Option<i64> {
        let Self::Word(word) = self else { return None };
        // Python 2 wrote a long integer as 3L.
        str::from_utf8(word.strip_suffix(b"L").unwrap_or(word)).ok()?.parse().ok()
    }
}

struct Parser<'t> {
    rest: &'t [u8],
}

impl<'t> Parser<'t> {
    fn take_while(&mut self, mut is_taken: impl FnMut(u8) -> bool) -> &'t [u8] {
        let count = self.rest.iter().position(|&byte| !is_taken(byte)).unwrap_or(self.rest.len());
        let taken;
        (taken, self.rest) = self.rest.split_at(count);
        taken
    }

    /// Skips spaces and comments, and returns the byte after them.
    fn peek(&mut self) -> Option<u8> {
        loop {
            self.rest = self.rest.trim_ascii_start();
            match self.rest.first() {
                Some(b'#') => self.take_while(|byte| byte != b'\n'),
                next => return next.copied(),
            };
        }
    }

    /// Skips `byte` if it comes next.
    fn accept(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.rest = &self.rest[usize::from(is_next)..];
        is_next
    }

    fn value(&mut self, depth: usize) -> Option<Literal<'t>> {
        let item = |parser: &mut Self| parser.value(depth + 1);
        if depth > MAX_DEPTH {
            None
        } else if self.accept(b'(') {
            // Parentheses around one item with no comma only group it.
            let (mut items, has_comma) = self.sequence(b')', item)?;
            if items.len() == 1 && !has_comma { items.pop() } else { Some(Literal::Tuple(items)) }
        } else if self.accept(b'[') {
            Some(Literal::List(self.sequence(b']', item)?.0))
        } else if self.accept(b'{') {
            let pair = |parser: &mut Self| Some((item(parser).filter(|_| parser.accept(b':'))?, item(parser)?));
            Some(Literal::Dict(self.sequence(b'}', pair)?.0))
        } else {
            self.string_or_word()
        }
    }

    /// Returns the items up to `end`, and whether a comma follows the last one.
    fn sequence<T>(&mut self, end: u8, item: impl Fn(&mut Self) -> Option<T>) -> Option<(Vec<T>, bool)> {
        let mut items = Vec::new();
        while !self.accept(end) {
            items.push(item(self)?);
            if !self.accept(b',') {
                return self.accept(end).then_some((items, false));
            }
        }
        Some((items, true))
    }

    fn string_or_word(&mut self) -> Option<Literal<'t>> {
        let word = self.take_while(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'+' | b'-' | b'.'));
        match (word, self.rest) {
            (b"" | b"u" | b"U" | b"r" | b"R" | b"b" | b"B", &[quote @ (b'\'' | b'"'), ref rest @ ..]) => {
                self.rest = rest;
                let mut is_escaped = false;
                let text = self.take_while(|byte| {
                    let is_inside = is_escaped || byte != quote;
                    is_escaped = !is_escaped && byte == b'\\';
                    is_inside
                });
                self.accept(quote).then_some(Literal::String(text))
            }
            (b"", _) => None,
            _ => Some(Literal::Word(word)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Literal::{self, Dict, List, String, Tuple, Word};

    #[test]
    fn containers_strings_and_words_parse_as_in_python() {
        let pairs = vec![
            (String(b"a"), Tuple(vec![Word(b"3L")])),
            (String(br"b\'("), List(vec![Word(b"1"), Tuple(Vec::new())])),
        ];
        assert_eq!(Literal::parse(b" {u\"a\": (3L,), # note\n 'b\\'(' : [(1), ()],}\n"), Some(Dict(pairs)));
    }

    #[test]
    fn what_python_refuses_is_refused() {
        for text in ["", "(", "(,)", "(1 2)", "{1}", "{1:}", "'a", r"'a\'", "[1]]", "x'a'"] {
            assert_eq!(Literal::parse(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn nesting_ends_at_64_levels() {
        let nested = |depth| format!("{}0{}", "[".repeat(depth), "]".repeat(depth));
        assert!(Literal::parse(nested(64).as_bytes()).is_some());
        assert!(Literal::parse(nested(65).as_bytes()).is_none());
    }
}
