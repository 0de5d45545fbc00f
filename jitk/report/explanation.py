from ..codegen.plan import translation_unit
class Explanation:
    def __init__(self, call): self.call=call
    def stage(self, s):
        return "".join(translation_unit(e.compilation.plan.kernels) for e in self.call.trace.events if hasattr(e,'compilation'))
def explanation_of(call): return Explanation(call)
