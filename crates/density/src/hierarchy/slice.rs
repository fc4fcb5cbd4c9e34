//! Cuts from a program the code that some of its values need.

use crate::passes::Rewriter;
use crate::program::*;

/// What a program needs for the outputs that `add` writes. That is called before each statement,
/// and after it with `true`.
pub(super) fn slice<'p>(
    program: &'p Program,
    add: impl Fn(&mut Rewriter<'p>, &'p Statement, bool),
) -> Program {
    struct Slicer<'p, F>(Rewriter<'p>, F);
    impl<'p, F> AsMut<Rewriter<'p>> for Slicer<'p, F> {
        fn as_mut(&mut self) -> &mut Rewriter<'p> {
            &mut self.0
        }
    }
    fn copy<'p, F: Fn(&mut Rewriter<'p>, &'p Statement, bool)>(
        pass: &mut Slicer<'p, F>,
        block: &'p Block,
    ) {
        for statement in block {
            (pass.1)(&mut pass.0, statement, false);
            Rewriter::copy(pass, statement, copy);
            (pass.1)(&mut pass.0, statement, true);
        }
    }
    let mut pass = Slicer(Rewriter::new(program), add);
    copy(&mut pass, &program.body);
    pass.0.out.finish().output_only()
}
