//! Lowers `reject`, `fatal_error` and `print`.

use super::Lowerer;
use crate::check::tree::Expr;
use crate::diagnostic::Outcome;
use crate::emit::Tensor;
use manychain_density::Consequence;

impl Lowerer<'_> {
    /// The message shows scalars, and `[...]` for containers.
    pub(super) fn reject(
        &mut self,
        consequence: Consequence,
        pieces: &[String],
        values: &[Expr],
    ) -> Outcome<()> {
        let heading = match consequence {
            Consequence::Fatal => "fatal_error",
            _ => "rejected",
        };
        let (mut message, mut evidence) = (vec![format!("{heading}: {}", pieces[0])], Vec::new());
        for (value, piece) in values.iter().zip(&pieces[1..]) {
            if value.ty.is_scalar() {
                evidence.push(self.scalar(value)?);
                message.push(piece.clone());
            } else {
                message[evidence.len()] += &format!("[...]{piece}");
            }
        }
        self.code.mark(&message, consequence);
        (self.code).require_quoting(self.code.number(0.0), message, &evidence);
        Ok(())
    }

    pub(super) fn print(&mut self, pieces: &[String], values: &[Expr]) -> Outcome<()> {
        if !self.printing {
            return Ok(());
        }
        for (piece, value) in pieces.iter().zip(self.all(values)?) {
            self.code.print(vec![piece.clone()], &[]);
            show(&value);
        }
        self.code
            .print(vec![format!("{}\n", pieces[values.len()])], &[]);
        Ok(())
    }
}

fn show(value: &Tensor) {
    let code = value.code;
    let write = |text: &str| code.print(vec![text.to_owned()], &[]);
    if value.rank() == 0 {
        return code.print(vec![String::new(); 2], &[value.scalar()]);
    }
    write("[");
    code.repeat(value.length(), |at| {
        code.when(at, || write(","));
        show(&value.part(&[at]));
    });
    write("]");
}
