
// One function: who calls it, what it calls, and its source lines and instructions.

const callerTable = new Table('callers', 8), calleeTable = new Table('callees', 8);

function weightText({selection, inShares}, weight, name, isSelf = false) {
  const {unit} = selection.event;
  if (!selection.isComparison) {
    return `${percent(selection.share(weight))} · ${samplesText(weight.samples[NEW])} · ${amount(weight.total[NEW], unit)}`;
  }
  const [now, base] = [NEW, BASE].map(side => selection.share(weight, side));
  if (inShares) return `${percent(base)} to ${percent(now)} · ${points(now - base)} points`;
  const change = selection.change(weight, name, isSelf);
  return `${amount(change.before, unit)} to ${amount(change.after, unit)} for each ${data.per} · ${changeText(change, unit)}`;
}

// Each row is its weights, and then its texts. The heaviest is scrolled to.
function showCodeTable(id, title, titles, rows, selection) {
  const most = rows.reduce((max, [weights]) => Math.max(max, ...weights), 0);
  const shareCell = weight => barCell('share', weight / most || 0, weight > 0 ? percent(weight / selection.whole.total[NEW]) : '');
  const classOf = (index, all) => index + 1 === all.length ? 'code' : 'same';
  const body = rows.map(([weights, ...texts]) => element('tr', {}, ...weights.map(shareCell),
      ...texts.map((text, index) => element('td', {className: classOf(index, texts)}, text))));
  const head = element('tr', {}, ...titles.map((text, index) => element('th', {className: classOf(index, titles)}, text)));
  const scroller = element('div', {id: `${id}-scroller`, className: 'listing', tabIndex: 0, ariaLabel: title},
                           element('table', {}, element('thead', {}, head), element('tbody', {}, ...body)));
  byId(id).replaceChildren(...rows.length > 0 ? [element('h2', {}, nameElement(title)), scroller] : []);
  scroller.scrollTop = (body[rows.findIndex(([weights]) => weights.includes(most))]?.offsetTop ?? 0) - scroller.clientHeight / 2;
}

function showCode(selection, name) {
  const {listing, source = '', lines = new Map(), instructions = new Map()} = selection.code(name) ?? {};
  const problems = listing?.problems ??
      (isKernel(name) || selection.isComparison ? [] : ['The page has the code of the hottest functions only; see report --annotate']);
  byId('problems').replaceChildren(...problems.map(text => element('div', {}, text)));
  const texts = new Map(listing?.lines), numbers = source ? [...new Set([...texts.keys(), ...lines.keys()])] : [];
  showCodeTable('source', source, ['Self', 'Total', 'Line', ''], numbers.sort((a, b) => a - b).map(line =>
    [lines.get(line) ?? [0, 0], line || '-', line ? texts.get(line) ?? '' : '[no line of this file]']), selection);
  showCodeTable('instructions', 'Instructions', ['Self', 'Line', 'Offset', ''], (listing?.instructions ?? []).map(
      ([offset, line, place, text]) => [[instructions.get(offset) ?? 0], line || '', fitName(place, 30), foldTemplates(text, 90)]), selection);
}

function showFunction(view, name, onPick) {
  byId('function').hidden = name === null;
  if (name === null) return;
  const {weight, self, callers, callees} = view.selection.neighbours(name);
  byId('function-name').replaceChildren(nameElement(names[name]));
  byId('function-weight').textContent = [data.modules[name], `Total ${weightText(view, weight, name)}`,
                                         `Self ${weightText(view, self, name, true)}`].filter(Boolean).join('  |  ');
  for (const [table, title, list] of [[callerTable, 'Called by', callers], [calleeTable, 'Calls', callees]]) {
    table.show(title, [...weightColumns(view, 'Total', item => item.weight), nameColumn('Function', item => names[item.name])],
               [...list.values()], item => onPick(item.name));
  }
  showCode(view.selection, name);
}
