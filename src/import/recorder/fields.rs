//! The fields of a line, which spaces separate.

pub struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    pub fn new(line: &'a [u8]) -> Self {
        Self(line.trim_ascii())
    }

    pub fn word(&mut self) -> Option<&'a [u8]> {
        let length = self.0.iter().position(|&byte| byte == b' ').unwrap_or(self.0.len());
        let word = &self.0[..length];
        self.0 = self.0.get(length + 1..).unwrap_or_default();
        (!word.is_empty()).then_some(word)
    }

    /// A word that stands for one of a few things.
    pub fn keyword(&mut self) -> Option<&'a str> {
        str::from_utf8(self.word()?).ok()
    }

    /// A whole number. Anything else, such as `-`, gives `None` and is passed over.
    #[inline]
    pub fn number<T: TryFrom<i64>>(&mut self) -> Option<T> {
        /// So many digits cannot overflow.
        const SAFE_DIGITS: usize = 18;
        let mut number = 0i64;
        let mut length = 0;
        while let Some(&digit @ b'0'..=b'9') = self.0.get(length) {
            number = number.wrapping_mul(10).wrapping_add(i64::from(digit - b'0'));
            length += 1;
        }
        if (1..=SAFE_DIGITS).contains(&length) && self.0.get(length).is_none_or(|&next| next == b' ') {
            self.0 = self.0.get(length + 1..).unwrap_or_default();
        } else {
            number = self.keyword()?.parse().ok()?;
        }
        T::try_from(number).ok()
    }

    /// An id that takes all of 64 bits.
    pub fn wide_id(&mut self) -> Option<u64> {
        self.keyword()?.parse().ok()
    }

    /// One of CUPTI's 32-bit ids.
    #[inline]
    pub fn id(&mut self) -> Option<i64> {
        self.number::<u32>().map(i64::from)
    }

    /// The text at the end of the line. A terminal would obey its control characters.
    pub fn rest(self) -> String {
        String::from_utf8_lossy(self.0).replace(char::is_control, " ")
    }
}
