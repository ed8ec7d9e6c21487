
// The controls. Their state lives in the address, so that a reload or a link shows the same view.

const byId = id => document.getElementById(id);
const LONGEST_MENU = 500;

let state, selection, tree;
const flame = new FlameGraph(byId('flame'), node => byId('reset').hidden = !node.parent);

const isOn = (name, usual = false) => state.has(name) ? state.get(name) === '1' : usual;

function change(values, redraw) {
  for (const [name, value] of Object.entries(values)) {
    if (value === null) state.delete(name); else state.set(name, value);
  }
  history.replaceState(null, '', `#${state}`);
  redraw();
}

// Text that occurs anywhere, in any case; or /regex/; or "a whole name".
function matcher(query) {
  if (/^".+"$/.test(query)) return name => name === query.slice(1, -1);
  if (/^\/.+\/$/.test(query)) {
    const pattern = new RegExp(query.slice(1, -1));
    return name => pattern.test(name);
  }
  return name => name.toLowerCase().includes(query.toLowerCase());
}

function showSearch() {
  const typed = state.get('search') ?? '', query = typed.trim();
  let marked = null, status = '';
  try {
    if (query) marked = names.map(matcher(query));
  } catch {
    status = 'Not a valid regular expression';
  }
  if (marked) status = `${percent(selection.share(selection.weigh(marked)))} matched`;
  if (byId('search').value !== typed) byId('search').value = typed;
  byId('matched').textContent = status;
  flame.show(tree, selection.isComparison && isOn('basewidth') ? BASE : NEW, marked);
  showFunctions(byId('functions'), selection, marked, name => {
    change({search: `"${name}"`}, showSearch);
    scrollTo(0, 0);
  });
}

function showToggle(name, available, usual) {
  const on = available && isOn(name, usual);
  const onclick = () => change({[name]: on ? '0' : '1'}, showTree);
  Object.assign(byId(name), {hidden: !available, ariaPressed: String(on), onclick});
  return on;
}

function showTree() {
  const {event, isComparison} = selection;
  // Two runs differ in keys such as pid, which would hide what their stacks have in common.
  const withKeys = showToggle('keys', event.hasStack && event.keys.length > 0, !isComparison);
  showToggle('basewidth', isComparison);
  tree = new CallTree(selection, {inverted: showToggle('invert', true), withKeys: withKeys || !event.hasStack});
  showSearch();
}

// Heaviest first. A value from the address is listed even if no row has it.
function filterMenu(event, key, column) {
  const all = event.everything ??= new RowSelection(event, []), {start, cells} = all.rows;
  const groups = all.group(all.members, row => cells[start[row] + column]);
  const chosen = state.get(`key.${key}`);
  const values = groups.sort((a, b) => b.weight.total[NEW] - a.weight.total[NEW])
      .slice(0, LONGEST_MENU).map(group => names[group.id]);
  if (chosen !== null && !values.includes(chosen)) values.unshift(chosen);
  const menu = element('select', {name: key, ariaLabel: key, className: chosen === null ? '' : 'set'},
      element('option', {}, `${key}: all`), ...values.map(value => element('option', {}, `${key}: ${value}`)));
  if (groups.length > LONGEST_MENU) menu.append(element('option', {disabled: true}, 'More in the table below'));
  menu.selectedIndex = values.indexOf(chosen) + 1;
  menu.onchange = () => change({[`key.${key}`]: values[menu.selectedIndex - 1] ?? null}, showEvent);
  return menu;
}

function showLegend() {
  const entries = selection.isComparison ?
      [['smaller share', changeColor(-0.8)], ['the same', changeColor(0)], ['larger share', changeColor(0.8)]] :
      KINDS.filter(kind => kind.title !== 'gap').map(kind => [kind.title, kind.color(0.5)]).reverse();
  byId('legend').hidden = !selection.isComparison && !selection.event.hasStack;
  byId('legend').replaceChildren(
      ...entries.flatMap(([title, color]) => [element('i', {style: `background: ${color}`}), title]));
}

function showEvent() {
  const event = data.events[state.get('event')] ?? data.events[0];
  byId('events').replaceChildren(...(data.events.length > 1 ? data.events : []).map((each, index) =>
    element('button', {ariaPressed: String(each === event), onclick: () => change({event: index}, showEvent)}, each.name)));
  byId('heading').replaceChildren(...(event?.heading ?? [{text: 'No samples'}]).map(line =>
    element('div', {className: line.isWarning ? 'warning' : ''}, line.text)));
  byId('main').hidden = !event?.sides.some(side => side.count > 0);
  if (byId('main').hidden) return;

  selection = new RowSelection(event, event.keys.map(key => state.get(`key.${key}`)));
  byId('filters').replaceChildren(...event.keys.map((key, column) => filterMenu(event, key, column)));
  byId('selection').textContent =
      `${samplesText(selection.whole.samples[NEW])} · click to zoom, Esc to reset, / to search`;
  showLegend();
  showHistograms(byId('hists'), selection);
  showKeys(byId('rows'), selection, values => {
    change(Object.fromEntries(event.keys.map((key, column) => [`key.${key}`, values[column]])), showEvent);
    scrollTo(0, 0);
  });
  showTree();
}

function describe(node) {
  const line = (title, weight, side) => `${title}${percent(selection.share(weight, side))} · ` +
      `${samplesText(weight.samples[side])} · ${amount(weight.total[side], selection.event)}`;
  const lines = [nameOfNode(node), data.modules[node.id]];
  if (selection.isComparison) {
    const difference = selection.share(node.weight) - selection.share(node.weight, BASE);
    lines.push(line('Base ', node.weight, BASE), line('New ', node.weight, NEW), `${points(difference)} points`);
  } else {
    lines.push(line('', node.weight, NEW));
    if (!isOn('invert') && node.self?.samples[NEW]) lines.push(line('Self ', node.self, NEW));
  }
  return lines.filter(Boolean).map(text => element('div', {}, text));
}

function showTip(event) {
  const node = flame.nodeAt(event), tip = byId('tip');
  tip.hidden = !node;
  byId('flame').style.cursor = node ? 'pointer' : '';
  if (!node) return;
  tip.replaceChildren(...describe(node));
  tip.style.left = '0';
  const below = event.clientY + 18;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${below + tip.offsetHeight < innerHeight ? below : event.clientY - tip.offsetHeight - 8}px`;
}

function showAddress() {
  state = new URLSearchParams(location.hash.slice(1));
  showEvent();
}

document.title = `bpfsamp · ${data.titles[0]}`;
byId('titles').textContent = data.titles.join('\n');
byId('flame').onmousemove = showTip;
byId('flame').onmouseleave = () => byId('tip').hidden = true;
byId('reset').onclick = () => flame.zoom(tree.root);
byId('search').oninput = () => change({search: byId('search').value || null}, showSearch);
addEventListener('hashchange', showAddress);
addEventListener('keydown', event => {
  if (!tree || event.target === byId('search')) return;
  if (event.key === 'Escape') flame.zoom(tree.root);
  if (event.key === '/') {
    event.preventDefault();
    byId('search').select();
  }
});
showAddress();
