"""The Prompt page, driven by mouse and keyboard, against what the engine gives."""

import json

import pytest
from PySide6.QtCore import QPoint, Qt

from engine.api import load
from engine.folders import ASSETS
from engine.inference.fewshot.bench import run_bench
from engine.inference.fewshot.plan import Bench, Plan
from engine.inference.fewshot.tasks import Example
from engine.inference.generate import generate
from engine.inference.prompts import Prompt
from engine.inference.settings import Sampling
from engine.inference.translate import search
from engine.inspection.ablation import switched_off
from engine.inspection.parts import Part
from engine.recipe import with_data
from engine.runs import Run
from engine.training.loop import train
from studio.pages.prompt.editor import TokenEditor
from studio.pages.prompt.history import History
from tests.models import tiny_recipe
from tests.published import edit_config, publish

LEFT = Qt.MouseButton.LeftButton
SEEDED = {"max_tokens": 30, "seed": 5}


@pytest.fixture
def opened(window, session, settle):
    def open_page(source):
        session.open_model(source)
        settle()
        page = window.show_page("prompt")
        settle()
        return page

    return open_page


@pytest.fixture
def writing(opened, trained_run):
    view = opened(trained_run()).view
    view.form.change(SEEDED)
    view.set_input("ROMEO:")
    return view


@pytest.fixture
def model(trained_run):
    return load(trained_run())


def test_streaming_branching_and_the_history(qtbot, window, session, settle, writing, model):
    editor, history = writing.lane.editor, window.page.history
    qtbot.mouseClick(writing.go, LEFT)
    settle()
    first = editor.toPlainText()
    assert first == "ROMEO:" + model.generate("ROMEO:", **SEEDED)
    qtbot.waitUntil(lambda: writing.count.text() == "36 / 64 tokens")

    index = next(i for i in range(8, 36) if editor.tokens[i].text.isalpha())
    corner, height = editor.box(editor.edges[index])
    qtbot.mouseMove(editor.viewport(), corner + QPoint(2, height // 2))
    qtbot.waitUntil(editor.card.isVisible)
    token, choices = editor.tokens[index], editor.card.choices
    assert [bar.share for bar in choices.bars] == [choice.probability for choice in token.top]
    place = next(n for n, choice in enumerate(token.top) if choice.id != token.id)
    ids = [kept.id for kept in editor.tokens[:index]]
    qtbot.mouseClick(
        choices.viewport(), LEFT, pos=choices.visualItemRect(choices.item(place)).center()
    )
    settle()
    assert editor.toPlainText().startswith(first[:index] + token.top[place].piece)
    last = editor.tokens[-1]
    context = Prompt([*ids, *(new.id for new in editor.tokens[index:-1])])
    assert generate(model, context, Sampling(temperature=0, max_tokens=1)).text == last.top[0].piece

    assert [take.depth for take in history.takes] == [0, 1]
    top = history.list.visualItemRect(history.list.item(0)).center()
    qtbot.mouseClick(history.list.viewport(), LEFT, pos=top)
    assert (editor.toPlainText(), len(editor.tokens)) == (first, 36)
    saved = History(session.settings).takes
    assert [take.prompt + take.text for take in saved] == [t.prompt + t.text for t in history.takes]


def test_stop_keeps_what_was_written_and_an_edit_keeps_the_tokens_before_it(
    qtbot, window, settle, writing
):
    editor = writing.lane.editor
    writing.form.change({"max_tokens": 1_000_000})
    window.run_page()
    qtbot.waitUntil(lambda: len(editor.tokens) > 80, timeout=30_000)
    window.stop_page()
    written = editor.toPlainText()
    settle()
    assert editor.toPlainText() == written
    assert writing.lane.summary.text().startswith("Stopped")
    assert writing.go.text().strip() == "Generate"
    cursor = editor.textCursor()
    cursor.setPosition(10)
    cursor.insertText("🙂")
    assert "".join(token.text for token in editor.tokens) == written[:10]
    editor.undo()
    editor.undo()
    assert editor.toPlainText() == "ROMEO:"


def test_the_typed_text_stays_and_what_the_model_lacks_is_named(settle, writing):
    writing.set_input("Café 🙂 <b>")
    writing.run()
    settle()
    assert writing.lane.editor.toPlainText().startswith("Café 🙂 <b>")
    assert "é 🙂 < >" in writing.lane.notes.text()


def test_side_by_side_shares_a_seed_and_only_the_current_model_loses_its_heads(
    session, window, settle, writing, trained_run
):
    writing.form.change({"seed": None})
    writing.second.switch.click()
    writing.second.pick("whole", str(trained_run()))
    writing.run()
    settle()
    left, right = (lane.editor for lane in writing.lanes)
    assert left.toPlainText() == right.toPlainText() != "ROMEO:"
    session.current.switch_off([Part("decoder.layers.0", 0)])
    assert "Head 0.0" in window.page.switched_off.text()
    before = right.tokens[5].probability
    writing.again()
    settle()
    assert left.tokens[5].probability != right.tokens[5].probability == pytest.approx(before)


def test_a_head_switched_off_in_the_inspector_changes_what_is_written(
    window, settle, writing, trained_run
):
    part, model = Part("decoder.layers.0", 1), load(trained_run())
    whole = model.logits("ROMEO").softmax(dim=-1)[-1]
    with switched_off(model.network, [part]):
        expected = model.generate("ROMEO:", **SEEDED)
    inspector = window.show_page("inspect")
    settle()
    inspector.toggle(part)
    page = window.show_page("prompt")
    page.run()
    settle()
    colon = writing.lane.editor.tokens[5]
    assert writing.lane.editor.toPlainText() == "ROMEO:" + expected
    assert colon.probability != pytest.approx(whole[colon.id].item(), rel=1e-3)
    page.revert.click()
    writing.again()
    settle()
    colon = writing.lane.editor.tokens[5]
    assert colon.probability == pytest.approx(whole[colon.id].item(), rel=1e-3)
    assert not page.switched_off.isVisible()


def test_the_bench_reads_a_file_in_the_encoding_that_is_chosen(
    opened, settle, trained_run, tmp_path
):
    examples = opened(trained_run()).show_bench().examples
    file = tmp_path / "words.csv"
    file.write_text("input,output\ncafé,€\n", encoding="cp1252")
    examples.load(str(file))
    settle()
    assert "set its encoding" in examples.jobs.banner.text()
    examples.encoding.setCurrentText("cp1252")
    examples.encoding.activated.emit(1)
    settle()
    assert examples.rows == [Example("café", "€")]


def test_show_attention_takes_a_token_to_the_inspector(window, settle, writing):
    writing.run()
    settle()
    writing.lane.editor.offer(9)
    writing.lane.editor.card.attention.click()
    settle()
    question = window.page.focus.question
    assert (question.input, question.decoder) == (writing.lane.editor.toPlainText()[:10], 9)


def test_a_chat_sends_the_whole_conversation(opened, settle, tmp_path):
    publish("llama", tmp_path)
    template = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }};{% endfor %}a:"
    edit_config(tmp_path, "tokenizer_config.json", chat_template=template)
    view = opened(tmp_path).view
    view.form.change({"max_tokens": 4, "temperature": 0})
    assert view.mode.isVisible()
    view.mode.setValue("chat")
    for message in ("fox", "dog"):
        view.message.setPlainText(message)
        view.run()
        settle()
    _, first, _, second = (message["content"] for message in view.lane.messages)
    expected = load(tmp_path).generate(f"u:fox;a:{first};u:dog;a:", max_tokens=4, temperature=0)
    assert second == expected
    assert view.lane.editor.toPlainText().startswith("You\nfox\n\nModel\n")


@pytest.mark.parametrize("preset", ["classifier-tiny", "bert-tiny", "vit-tiny", "translator-tiny"])
def test_other_families_answer_as_the_engine_does(preset, opened, window, settle, trained_run):
    page, model = opened(trained_run(preset)), load(trained_run(preset))
    given = "My [MASK] is lost" if preset == "bert-tiny" else "My card is lost"
    if preset == "vit-tiny":
        given = ASSETS / "data" / "photos" / "chelsea.png"
        window.drop([given])
    else:
        page.view.set_input(given)
        page.run()
    settle()
    (bars,) = page.view.results[0].answer.rankings.values()
    if preset == "translator-tiny":
        expected = [beam.text for beam in search(model, [given], 4)[0]]
    else:
        expected = list(model.predict(given))
    assert [bar.label for bar in bars][:3] == expected[:3]
    assert page.history.takes[0].prompt == str(given)


def test_a_bench_run_on_typed_examples_and_two_models(qtbot, opened, settle, trained_run, model):
    bench = opened(trained_run()).show_bench()
    settle()
    assert bench.items.prompt.toPlainText().endswith("Q: Afghanistan\nA:")
    bench.examples.load("Your own")
    task, table = [Example(*pair) for pair in ("ax", "by", "cx", "dy")], bench.examples.model
    for row, example in enumerate(task):
        for column in (0, 1):
            table.setData(table.index(row, column), example[column])
    bench.examples.table.selectRow(1)
    bench.examples.remove()
    assert len(bench.examples.rows) == 3
    bench.examples.undo()
    bench.run()
    assert "8 shots need 9 different inputs" in bench.notes.text()

    settings = {"shots": (0, 2), "scoring": "likelihood"}
    bench.form.change(settings)
    bench.add_model("Other", str(trained_run()))
    qtbot.mouseClick(bench.go, LEFT)
    settle()
    expected = [100 * point.accuracy for point in run_bench(model, Plan(task, Bench(**settings)))]
    assert [list(line.y) for line in bench.plot.lines] == [expected, expected]
    bench.items.table.selectRow(1)
    settle()
    assert bench.items.item.query == task[1]
    assert len(bench.items.shares) == 4
    assert sum(bench.items.shares) == pytest.approx(1)


def test_the_empty_page_offers_a_model_with_an_example(window, settle, tmp_path, monkeypatch):
    publish("llama", tmp_path)
    monkeypatch.setattr("studio.pages.prompt.page.SMOLLM", str(tmp_path))
    page = window.show_page("prompt")
    assert page.offer.isVisible()
    page.offer.click()
    settle()
    prompt = page.view.lane.editor.toPlainText()
    assert (prompt.count("Q: "), prompt[-11:]) == (5, "Q: Japan\nA:")


@pytest.mark.parametrize("chat", [False, True])
def test_a_model_trained_on_answers_is_sent_messages(chat, opened, settle, tmp_path):
    def record(n):
        turns = [{"role": "user", "content": f"cat {n}"}, {"role": "assistant", "content": "mat"}]
        return {"messages": turns} if chat else {"prompt": f"cat {n}", "answer": "mat"}

    file = tmp_path / "data.jsonl"
    file.write_text("\n".join(json.dumps(record(n)) for n in range(40)), encoding="utf-8")
    run = Run.create(tmp_path / "run", with_data(tiny_recipe(), str(file)))
    train(run)
    view = opened(run.folder).view
    view.form.change(SEEDED)
    assert view.message.isVisible()
    view.set_input("cat 7")
    view.run()
    settle()
    answer = load(run.folder).generate("cat 7", **SEEDED)
    assert view.lane.editor.toPlainText() == f"You\ncat 7\n\nModel\n{answer}"


def test_the_editor_follows_the_writing_after_a_notice_takes_some_of_its_room(qtbot):
    editor = TokenEditor("Text")
    qtbot.addWidget(editor)
    editor.resize(300, 300)
    editor.show()
    editor.show_tokens([], 0, "line\n" * 40)
    editor.resize(300, 200)
    bar = editor.verticalScrollBar()
    assert bar.value() == bar.maximum() > 0
    bar.setValue(0)
    editor.resize(300, 100)
    assert bar.value() == 0
