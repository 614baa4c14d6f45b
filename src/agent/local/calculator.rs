//! `calculator`: arithmetic in 64-bit floating point.

use std::f64::consts;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::tool::{self, Spec, Tool, ToolError};

const MAX_BYTES: usize = 4096;
const MAX_DEPTH: usize = 100;
const ABOUT: &str = "Calculate to 15 digits, with + - * / % ^ ( ), pi, e, abs, sqrt, exp, ln, log10, log2, pow, sin, \
    cos, tan, asin, acos, atan (radians), floor, ceil, round(x, digits), min, max and sum.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// Such as round(19.99 * 1.19, 2).
    expression: String,
}

pub fn tool() -> Arc<dyn Tool> {
    tool::from_fn(Spec::new::<Arguments>("calculator", ABOUT), |arguments: Arguments, _| async move {
        calculate(&arguments.expression).map_err(ToolError::Failed)
    })
}

pub fn calculate(expression: &str) -> Result<String, String> {
    if expression.len() > MAX_BYTES {
        return Err(format!("the expression is over {MAX_BYTES} bytes"));
    }
    let text = expression.to_lowercase().replace("**", "^").replace('×', "*").replace('÷', "/").replace('−', "-");
    let mut parser = Parser { rest: &text, depth: 0 };
    let value = parser.expression(0)?;
    if !parser.rest.trim().is_empty() {
        return Err(parser.expected("an operator"));
    }
    // The last digits are noise: 0.1 + 0.2 is 0.3. Rounding can overflow, and adding zero turns -0 into 0.
    let rounded = format!("{value:.14e}").parse::<f64>().ok().filter(|rounded| rounded.is_finite());
    let value = rounded.unwrap_or(value) + 0.0;
    Ok(if value == 0.0 || (1e-9..1e15).contains(&value.abs()) { value.to_string() } else { format!("{value:e}") })
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    /// Takes the operators that bind at least as tightly as `least`.
    fn expression(&mut self, least: u8) -> Result<f64, String> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err("the expression is nested too deeply".into());
        }
        let mut value = finite(self.operand()?)?;
        loop {
            value = finite(match least {
                ..=3 if self.take('^') => value.powf(self.expression(3)?),
                ..=2 if self.take('*') => value * self.expression(3)?,
                ..=2 if self.take('/') => value / self.expression(3)?,
                ..=2 if self.take('%') => value % self.expression(3)?,
                ..=1 if self.take('+') => value + self.expression(2)?,
                ..=1 if self.take('-') => value - self.expression(2)?,
                _ => break,
            })?;
        }
        self.depth -= 1;
        Ok(value)
    }

    fn operand(&mut self) -> Result<f64, String> {
        if self.take('-') {
            return Ok(-self.expression(3)?);
        }
        if self.take('+') {
            return self.expression(3);
        }
        if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            let mut last = ' ';
            let number = self.take_while(|c| {
                let after_e = std::mem::replace(&mut last, c) == 'e';
                c.is_ascii_digit() || ".e".contains(c) || (after_e && "+-".contains(c))
            });
            return number.parse().map_err(|_| format!("`{number}` is not a number"));
        }
        let name = self.take_while(|c| c.is_ascii_alphanumeric());
        let mut arguments = Vec::new();
        if self.take('(') {
            while arguments.is_empty() || (!name.is_empty() && self.take(',')) {
                arguments.push(self.expression(0)?);
            }
            if !self.take(')') {
                return Err(self.expected("`)`"));
            }
        } else if name.is_empty() {
            return Err(self.expected("a number"));
        }
        apply(name, &arguments)
    }

    fn take(&mut self, sign: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, mut fits: impl FnMut(char) -> bool) -> &'a str {
        let text = self.rest;
        let (taken, rest) = text.split_at(text.find(|c: char| !fits(c)).unwrap_or(text.len()));
        self.rest = rest;
        taken
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} at `{}`", crate::domain::text::one_line(rest, 20)),
        }
    }
}

fn apply(name: &str, arguments: &[f64]) -> Result<f64, String> {
    Ok(match (name, arguments) {
        ("", &[x]) => x,
        ("pi", []) => consts::PI,
        ("e", []) => consts::E,
        ("abs", &[x]) => x.abs(),
        ("sqrt", &[x]) => x.sqrt(),
        ("exp", &[x]) => x.exp(),
        ("ln", &[x]) => x.ln(),
        ("log10", &[x]) => x.log10(),
        ("log2", &[x]) => x.log2(),
        ("pow", &[x, y]) => x.powf(y),
        ("sin", &[x]) => x.sin(),
        ("cos", &[x]) => x.cos(),
        ("tan", &[x]) => x.tan(),
        ("asin", &[x]) => x.asin(),
        ("acos", &[x]) => x.acos(),
        ("atan", &[x]) => x.atan(),
        ("floor", &[x]) => x.floor(),
        ("ceil", &[x]) => x.ceil(),
        ("round", &[x]) => x.round(),
        ("round", &[x, digits]) => {
            // Without its noise 1.005 * 100 is 100.5, and rounds as it would on paper.
            let scale = 10_f64.powf(digits.round());
            format!("{:.14e}", x * scale).parse().unwrap_or(x * scale).round() / scale
        }
        ("min", &[first, ..]) => arguments.iter().copied().fold(first, f64::min),
        ("max", &[first, ..]) => arguments.iter().copied().fold(first, f64::max),
        ("sum", [_, ..]) => arguments.iter().sum(),
        _ => {
            return Err(format!(
                "there is no `{name}` of {}. {ABOUT}",
                crate::domain::text::count(arguments.len(), "argument")
            ));
        }
    })
}

fn finite(value: f64) -> Result<f64, String> {
    let why = "there is no finite result: look for a division by zero, an overflow or a root of a negative number";
    if value.is_finite() { Ok(value) } else { Err(why.into()) }
}
