"""One waiting plan: why it waits, what it would change, and the decision."""

from PySide6.QtWidgets import QWidget

from deltadesk.core.errors import counted
from deltadesk.core.requests import ApplyRequest
from deltadesk.core.results import Finding, Kind, Objection, RunResult, Status, Synced, WaitingPlan
from deltadesk.core.version_names import version_name
from deltadesk.gui.console import Console
from deltadesk.gui.pages.review.decision import Decision
from deltadesk.gui.pages.review.lost_columns import LostColumns
from deltadesk.gui.pages.review.plan_changes import PlanChanges
from deltadesk.gui.pages.save_changes import SaveChanges
from deltadesk.gui.routes import Route, Touched
from deltadesk.gui.theme import M, S, Tone
from deltadesk.gui.widgets.controls import Button, Select
from deltadesk.gui.widgets.dialogs import confirm, note_field
from deltadesk.gui.widgets.findings import FindingList
from deltadesk.gui.widgets.layout import STRETCH, boxed, column, row
from deltadesk.gui.widgets.notices import Banner
from deltadesk.gui.widgets.overflow import Overflow
from deltadesk.gui.widgets.same_record import same_record_buttons
from deltadesk.gui.widgets.text import ElidedLabel, Label, tip
from deltadesk.gui.wording import approval, assignments, moment

_CHOICES = (
    "Accept writes these changes. Leave out skips them, also in later runs. "
    "Normal here writes them, and such a finding holds no later run."
)


class PlanView(QWidget):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self._plan: WaitingPlan | None = None
        self._decision = Decision()
        self._title, self._facts = ElidedLabel("", "heading", name="Plan"), ElidedLabel("", "muted", name="Plan facts")
        self._rejects = Button("", lambda: self._open_run("rejects"), kind="link")
        self._reason = Banner("Why it waits")
        self._findings = FindingList(shown_at_first=2)
        self._lost_columns, self._changes = LostColumns(console), PlanChanges(console)
        self._no_records = boxed(column(STRETCH))
        self._note = note_field()
        self._undecided = Label("", "muted", name="Still to decide")
        self._discard = Button("Discard…", self._ask_to_discard, kind="danger", writes=True)
        self._write = Button("Write", self._apply, icon="check", kind="primary", writes=True)
        self._save = SaveChanges(console)
        self._note.textEdited.connect(self._on_note)
        self._changes.decided.connect(self._name_the_effect)
        self._changes.all_put_back.connect(self._show_findings)
        self._findings.chosen.connect(self._changes.show_finding)
        links = self._rejects, Button("Open the run", self._open_run, kind="link")
        parts = self._reason, self._findings, self._lost_columns, self._changes, self._no_records
        body = Overflow(boxed(column(*parts, spacing=S + 2, grow=self._changes)))  # The buttons stay in view.
        self.setLayout(
            column(
                row(self._title, self._facts, *links, self._save, spacing=M, grow=self._facts),
                body,
                row(self._note, self._undecided, self._discard, self._write, grow=self._note),
                spacing=S + 2,
                grow=body,
            )
        )

    def show_plan(self, plan: WaitingPlan, decision: Decision) -> None:
        if plan != self._plan or decision is not self._decision:
            self._plan, self._decision, result = plan, decision, plan.result
            self._title.setText(f"Run {result.run} of {result.pipeline}")
            self._facts.setText(_facts(result))
            self._rejects.rename(counted(result.rejected, "reject"))
            self._rejects.setVisible(result.rejected > 0)
            self._note.setText(decision.note)
            self._save.offer_run(result)
            self._explain(plan)
            self._show_findings()
            self._lost_columns.show_plan(plan)
            self._changes.setHidden(result.kind.is_upkeep)
            self._no_records.setVisible(result.kind.is_upkeep)
            if not result.kind.is_upkeep:
                self._changes.show_plan(plan, decision)
        self._name_the_effect()

    @property
    def _result(self) -> RunResult:
        assert self._plan
        return self._plan.result

    def _show_findings(self) -> None:
        self._findings.show_findings(self._result.findings, self._buttons_for)

    def _buttons_for(self, finding: Finding) -> list[QWidget]:
        assert self._plan
        plan, decision = self._plan, self._decision
        buttons: list[QWidget] = [*same_record_buttons(self._console, plan.result.run or 0, finding)]
        options = [("leave out", "Leave out")] * plan.divisible + [("normal", "Normal here")] * finding.holds
        if plan.out_of_date or plan.needs_colleague or not options:
            return buttons
        undecided = [("", "Decide…")] * finding.holds  # Both answers last, so neither is given unasked.
        choice = Select(f"Decision on: {finding.sentence}", [*undecided, ("accept", "Accept"), *options])
        choice.setToolTip(tip(_CHOICES))
        answers = {"accept": decision.accepted, "leave out": decision.findings, "normal": decision.normal}
        choice.set_value(next((answer for answer, chosen in answers.items() if finding.id in chosen), ""))

        def decide() -> None:
            for answer, chosen in answers.items():
                (chosen.add if choice.value() == answer else chosen.discard)(finding.id)
            self._changes.find_reach()

        choice.chosen.connect(decide)
        return [*buttons, choice]

    def _explain(self, plan: WaitingPlan) -> None:
        result, reasons = plan.result, [objection.reason for objection in _beside_findings(plan.result)]
        if plan.out_of_date:
            again = [Button("Run again", lambda: self._console.start(plan.again, result.pipeline), writes=True)]
            title = "This plan is out of date, and can no longer be written."
            self._reason.say(title, plan.out_of_date, "neutral", *(again if plan.reads_source else ()))
            return
        if plan.needs_colleague:
            reasons.append("You started it, so a colleague must approve it.")
        elif result.also_by:
            reasons.append("If a second person must approve, changes that your own runs brought go on waiting.")
        if result.kind.is_upkeep:
            self._reason.say("This waits for a second person. Nothing has changed.", "\n".join(reasons), "warning")
        elif result.kind == Kind.APPROVAL:
            self._reason.say("These changes wait, while all others are written.", "\n".join(reasons), "warning")
        elif result.status == Status.HELD:
            self._reason.say("Held for review. Nothing has been written.", "\n".join(reasons), "warning")
        else:
            tone: Tone = "warning" if result.objections else "accent"
            self._reason.say("This is a preview. Nothing has been written.", "\n".join(reasons), tone)

    def _name_the_effect(self) -> None:
        assert self._plan
        plan, result = self._plan, self._result
        self._write.rename(approval(result, self._decision.count_left_out(result.planned or Synced())))
        applying = any(
            isinstance(live.request, ApplyRequest) and live.number == result.run for live in self._console.live.own
        )
        busy = "It is being written." if applying else ""
        self._write.setHidden(plan.needs_colleague)
        marking = (
            "Wait for the work on the selection to end." if self._changes.busy and not result.kind.is_upkeep else ""
        )
        decided = self._decision.accepted | self._decision.findings | self._decision.normal
        suspects = sum(finding.holds and finding.id not in decided for finding in result.findings)
        undecided = f"Decide on {counted(suspects, 'suspect finding')} first." if suspects else ""
        self._undecided.say("" if plan.out_of_date or plan.needs_colleague else undecided)
        self._write.unavailable(busy or plan.out_of_date or undecided or marking)
        self._discard.unavailable(busy)
        self._discard.rename("Discard" if plan.out_of_date else "Discard…")  # Nothing is lost, so it does not ask.

    def _on_note(self, text: str) -> None:
        self._decision.note = text

    def _open_run(self, tab: str = "") -> None:
        self._console.go(Route("run", run=self._result.run, tab=tab))

    def _apply(self) -> None:
        result, request = self._result, self._decision.request(self._result.run or 0)

        def apply() -> None:
            self._console.start(request, result.pipeline)
            self._name_the_effect()

        # An objection without a finding, such as to mass deletes, has no choice beside it.
        answered = {"review", "deletes"} if request.leave_out_deletes else {"review"}
        if reasons := [objection.reason for objection in _beside_findings(result) if objection.rule not in answered]:
            title = f"Apply the plan of run {result.run}?"
            confirm(self, title, "\n\n".join(reasons), self._write.text(), apply, danger=True)
        else:
            apply()

    def _ask_to_discard(self) -> None:
        console, result, note = self._console, self._result, self._decision.note

        def work() -> str:
            return (
                f"Run {console.workspace.runs.discard(result.run or 0, note).run} was discarded. Nothing was written."
            )

        def discard() -> None:
            console.write(self, work, Touched((result.pipeline,), runs=(result.run or 0,)))

        assert self._plan
        if self._plan.out_of_date:
            discard()
            return
        comes_again = self._plan.reads_source or result.kind == Kind.APPROVAL
        again = " The next run proposes whatever the source then asks for." if comes_again else ""
        title = f"Discard the plan of run {result.run}?"
        confirm(self, title, f"Nothing is written.{again}", "Discard the plan", discard, danger=True)


def _beside_findings(result: RunResult) -> list[Objection]:
    said = {finding.kind for finding in result.findings if finding.holds}
    return [objection for objection in result.objections if objection.rule not in said]


def _facts(result: RunResult) -> str:
    parameters = ", ".join(assignments(result.parameters))
    read = f"{counted(result.read, 'record')} from {version_name(result)}" if result.file else ""
    return " · ".join(filter(None, [f"{result.user}, {moment(result.started)}", read, parameters]))
