// The dialog that renames, tags, annotates and archives a run, under `waypost ui --edit`.

import { box, button, fill, make, popUp } from "../dom.js";
import { nameOf } from "../fields.js";
import { refresh } from "../runs.js";
import { source } from "../source.js";
import { redraw } from "../view.js";

/** Only what the user has changed is sent, so that somebody else's edit of the rest stays. */
function changesOf(run, { name, tags, note, archived }) {
  const typed = tags.value.split(",").flatMap((tag) => tag.trim() || []);
  return {
    ...(name.value !== name.defaultValue && { name: name.value.trim() }),
    ...(note.value !== note.defaultValue && { note: note.value }),
    ...(archived.checked !== run.archived && { archived: archived.checked }),
    ...(tags.value !== tags.defaultValue && {
      tags: typed.filter((tag) => !run.tags.includes(tag)),
      removed_tags: run.tags.filter((tag) => !typed.includes(tag)),
    }),
  };
}

export function openEditor(run) {
  const inputs = {
    name: make("input", { type: "text", defaultValue: run.name ?? "", autofocus: true }),
    tags: make("input", { type: "text", defaultValue: run.tags.join(", ") }),
    note: make("textarea", { rows: 4, defaultValue: run.note ?? "" }),
    archived: make("input", { type: "checkbox", checked: run.archived }),
  };
  const outcome = box("");
  const save = async () => {
    try {
      await source.edit(run.key, changesOf(run, inputs));
      dialog.close();
      await refresh();
      redraw();
    } catch (error) {
      fill(outcome, box("problem", error.message));
    }
  };
  for (const input of [inputs.name, inputs.tags])
    input.onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      save();
    };
  const labels = { name: "Name", tags: "Tags, with commas", note: "Note", archived: "Archived" };
  const fields = Object.entries(labels).map(([name, text]) =>
    make("label", {}, text, inputs[name]),
  );
  const dialog = popUp(`Edit ${nameOf(run)}`, box("form", fields, outcome, button("Save", save)));
}
