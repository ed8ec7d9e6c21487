
// The controls, and what follows from the address.

const LONGEST_MENU = 500;
const WHOLE_TREE = {zoom: null, subzoom: null, root: null};

const address = new Address(() => keepingFocus(show));
const historyBar = data.served && new HistoryBar(data.served, address);
let view = null;
let matchIndex = -1;

// Gives what `make` gave the last time, unless one of the inputs has changed since.
const remembered = new Map();
function remember(name, inputs, make) {
  if (!remembered.get(name)?.inputs.every((input, i) => input === inputs[i])) remembered.set(name, {inputs, value: make()});
  return remembered.get(name).value;
}

// The zoom of the whole tree stays while another tree is shown, to return to.
const zoomName = () => address.isOn('invert') || address.get('root') !== null ? 'subzoom' : 'zoom';
const zoomTo = node => address.change({[zoomName()]: CallTree.pathOf(node)});

function openFunction(name) {
  if (!isFunction(name)) return;
  address.change({function: names[name]});
  byId('function').scrollIntoView();
  byId('function').focus({preventScroll: true});
}

function tell(lines, x, y) {
  const tip = byId('tip'), {clientWidth, clientHeight} = document.documentElement;
  tip.hidden = !lines;
  if (!lines) return;
  tip.replaceChildren(...lines.filter(Boolean).map(text => element('div', {}, text)));
  tip.style.left = '0';
  tip.style.left = `${Math.max(0, Math.min(x + 12, clientWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${Math.max(0, y + 18 + tip.offsetHeight < clientHeight ? y + 18 : Math.min(y, clientHeight) - tip.offsetHeight - 12)}px`;
}

function describe(node) {
  const {weight, self, id} = node, {inverted} = view.tree;
  const states = (weight.byState ?? []).map((total, state) => total > 0 && `${STATES[state]} ${percent(total / weight.total[NEW])}`);
  return [fitName(nameOfNode(node), 400), data.modules[id], weightText(view, weight, id, inverted),
          !inverted && self?.total[NEW] > 0 && `Self ${weightText(view, self, id, true)}`, states.filter(Boolean).join(' · ')];
}

const flame = new FlameGraph(byId('flame'), {
  zoom: zoomTo,
  open: node => openFunction(node.id),
  point: (node, x, y) => tell(node && describe(node), x, y),
});
const timeline = new Timeline(byId('timeline'), {
  choose: (range, isSmallStep) => address.change({time: range.map(slice => offsetText(timeOfSlice(slice))).join('..')}, isSmallStep),
  tell,
});

// Text that occurs anywhere, in any case; or /regex/flags; or "a whole name".
function matcher(query) {
  if (/^".+"$/.test(query)) return name => name === query.slice(1, -1);
  const [, source, flags] = /^\/(.+)\/([gimsu]*)$/.exec(query) ?? [];
  if (source === undefined) return name => name.toLowerCase().includes(query.toLowerCase());
  const pattern = new RegExp(source, flags.replace('g', ''));
  return name => pattern.test(name);
}

// By name; null without a search, and undefined if it is not valid.
function markedBy(query) {
  try {
    return query ? names.map(matcher(query)) : null;
  } catch {
    return undefined;
  }
}

// Without an end, or with one that is no number, it runs to that end of the recording.
function chosenRange() {
  if (!data.time || address.get('time') === null) return null;
  const [from, to] = address.get('time').split('..').map(parseFloat);
  const first = from > 0 ? Math.min(sliceAtTime(from), sliceCount - 1) : 0;
  return [first, Math.max(first + 1, to < data.time.duration - 0.001 ? sliceAtTime(to) : sliceCount)];
}

function showToggle(name, available, usual, moreChanges = () => ({})) {
  const on = available && address.isOn(name, usual);
  const onclick = () => address.change({[name]: on ? '0' : '1', ...moreChanges(on)});
  Object.assign(byId(name), {hidden: !available, ariaPressed: String(on), onclick});
  return on;
}

// Heaviest first. A value from the address is listed even if no row has it.
function menuOf(title, parameter, groups, valueOf, textOf = valueOf) {
  const chosen = address.get(parameter);
  const entries = groups.sort((a, b) => b.weight.total[NEW] - a.weight.total[NEW]).slice(0, LONGEST_MENU)
      .map(group => [valueOf(group), textOf(group)]);
  if (chosen !== null && !entries.some(([value]) => value === chosen)) entries.unshift([chosen, chosen]);
  const menu = element('select', {id: parameter, name: title, ariaLabel: title, className: chosen === null ? '' : 'set'},
      element('option', {}, `${title}: all`), ...entries.map(([, text]) => element('option', {}, `${title}: ${fitName(text, 80)}`)));
  if (groups.length > LONGEST_MENU) menu.append(element('option', {disabled: true}, 'The others are lighter'));
  menu.selectedIndex = entries.findIndex(([value]) => value === chosen) + 1;
  menu.onchange = () => address.change({[parameter]: entries[menu.selectedIndex - 1]?.[0] ?? null});
  return menu;
}

function showMenus(event) {
  const all = event.everything ??= new RowSelection(event), {start, cells, thread} = all.rows, comm = event.keys.indexOf('comm');
  const menus = event.keys.map((key, column) =>
    menuOf(key, `key.${key}`, all.group(all.members, row => cells[start[row] + column]), group => names[group.id]));
  const threads = all.group(all.members, row => thread[row]);
  if (threads.length > 1 && !all.isComparison && !event.keys.includes('tid')) {
    menus.push(menuOf('thread', 'thread', threads, group => `${group.id}`, ({id, rows}) =>
      id === 0 ? 'not kept' : `${id} ${comm < 0 ? '' : names[cells[start[rows[0]] + comm]]}`));
  }
  byId('filters').replaceChildren(...menus);
}

function showLegend() {
  const {selection: {isComparison, event, rows}, inShares} = view;
  const entries = isComparison ?
      [[inShares ? 'smaller share' : 'shrank', changeColor(-0.6)], [inShares ? 'the same' : 'within noise', changeColor(0)],
       [inShares ? 'larger share' : 'grew', changeColor(0.6)]] :
      KINDS.filter(kind => kind.title !== 'gap' && event.hasStack).map(kind => [kind.title, kind.color(0.5)]).reverse();
  if (rows.state && !isComparison) entries.push(...STATES.map((state, i) => [`waiting: ${state}`, STATE_COLORS[i]]).slice(1));
  if (data.time && timeline.hasBursts) entries.push(['code that runs in bursts', BURST_COLOR]);
  byId('legend').replaceChildren(
      ...entries.map(([title, color]) => element('span', {}, element('i', {style: `background: ${color}`}), title)));
}

// Of a part of the rows, the figures lead and the whole recording's follow.
function showHeading(event, selection) {
  const lines = [...event?.heading ?? [{text: 'No samples'}]];
  if (selection?.isNarrowed) {
    const time = selection.range ? ` from ${selection.range.map(slice => offsetText(timeOfSlice(slice))).join(' to ')}` : '';
    const figures = selection.isComparison ? weightText({selection}, selection.whole) :
        `${amount(selection.whole.total[NEW], event.unit)} · ${samplesText(selection.whole.samples[NEW])}`;
    lines.splice(0, 1, {text: `${event.name} · selected${time}: ${figures}`}, {text: `Whole recording: ${lines[0].text}`});
  }
  byId('heading').replaceChildren(...lines.map(line => element('div', {className: line.isWarning ? 'warning' : ''}, line.text)));
}

function showMatches() {
  const {tree, focus, marked, selection} = view;
  const share = node => percent(tree.matches(node, marked).weight.total[NEW] / (node === focus && focus.parent ? focus.weight : selection.whole).total[NEW] || 0);
  byId('matched').textContent = marked === undefined ? 'Not a valid regular expression' : !marked ? '' :
      focus.parent ? `${share(focus)} of the zoom matched, ${share(tree.root)} of all` : `${share(focus)} matched`;
  byId('next').hidden = !marked;
}

// From the heaviest match to the lightest. It zooms as far as it takes to see one.
function jumpToMatch(step) {
  const {tree, marked, side} = view;
  if (!marked) return;
  const {places, nodeOf} = remember('matches', [tree, marked], () => (matchIndex = -1, tree.matches(tree.root, marked)));
  if (places.length === 0) return;
  matchIndex = (Math.max(matchIndex, step < 0 ? 0 : -1) + step + places.length) % places.length;
  const node = nodeOf(places[matchIndex]);
  let around = node;
  while (around.parent && around.parent.weight.total[side] < 20 * node.weight.total[side]) around = around.parent;
  zoomTo(around);
  byId('scroller').scrollIntoView({block: 'nearest'});
  flame.moveCursor(node);
  byId('matched').textContent += ` · ${matchIndex + 1} of ${grouped(places.length)}`;
}

function chooseView(event) {
  const keys = event.keys.map(key => address.get(`key.${key}`)), range = chosenRange();
  const thread = address.get('thread') === null ? null : Number(address.get('thread'));
  const filters = JSON.stringify([keys, thread]), query = (address.get('search') ?? '').trim();
  const allTime = remember('allTime', [event, filters], () => (showMenus(event), new RowSelection(event, {keys, thread})));
  const selection = remember('selection', [allTime, `${range}`], () => range ? new RowSelection(event, {keys, thread, range}) : allTime);
  const {isComparison} = selection, root = functionNamed(address.get('root'));
  // Two runs differ in keys such as pid, which would hide what their stacks have in common.
  const withKeys = showToggle('keys', event.hasStack && event.keys.length > 0, !isComparison, () => ({zoom: null})) || !event.hasStack;
  const inverted = showToggle('invert', true, false, on =>
    ({subzoom: null, root: on ? null : address.get('root') ?? (isFunction(view.focus.id) ? names[view.focus.id] : null)}));
  const tree = remember('tree', [selection, inverted, withKeys, root], () => new CallTree(selection, {inverted, withKeys, root}));
  const side = showToggle('basewidth', isComparison) ? BASE : NEW;
  let focus = tree.find(address.list(zoomName()));
  while (focus.parent && !focus.weight.total[side]) focus = focus.parent;
  return {allTime, selection, tree, focus, side, inShares: showToggle('shares', isComparison, data.inShares),
          marked: remember('marked', [query], () => markedBy(query))};
}

function show() {
  const asked = address.get('event');
  const event = data.events.find((each, index) => each.name === asked || `${index}` === asked) ?? data.events[0];
  byId('events').replaceChildren(...(data.events.length > 1 ? data.events : []).map((each, index) => element('button',
      {id: `event-${index}`, ariaPressed: String(each === event), onclick: () => address.change({event: index})}, each.name)));
  byId('main').hidden = !event?.sides.some(side => side.count > 0);
  view = byId('main').hidden ? null : chooseView(event);
  showHeading(event, view?.selection);
  remember('span', [`${view?.selection.range}`], () => historyBar?.showRange(view?.selection.range));
  if (!view) return;

  const {allTime, selection, tree, focus, side, inShares, marked} = view, opened = functionNamed(address.get('function') ?? data.function);
  tell(null);
  if (byId('search').value !== (address.get('search') ?? '')) byId('search').value = address.get('search') ?? '';
  byId('reset').hidden = !focus.parent && address.get('root') === null;
  byId('alltime').hidden = !selection.range;
  byId('details').hidden = !isFunction(focus.id);
  byId('time').hidden = !data.time;
  byId('selection').textContent = samplesText(selection.whole.samples[NEW]);
  if (data.time) timeline.show(allTime, selection.range, marked);
  flame.show({tree, focus, side, inShares, marked});
  showMatches();
  showLegend();
  remember('function', [selection, inShares, opened], () => showFunction(view, opened, openFunction));
  remember('functions', [selection, inShares, marked], () => showFunctions(view, openFunction));
  remember('keys', [selection, inShares], () => {
    showHistograms(selection);
    showKeys(view, values => {
      address.change(Object.fromEntries(event.keys.map((key, column) => [`key.${key}`, values[column]])));
      scrollTo(0, 0);
    });
  });
}

// One step at a time, the narrowest first.
function stepBack() {
  const isOpen = !byId('function').hidden;
  const steps = [
    [isOpen && byId('function').contains(document.activeElement), {function: ''}],
    [address.get('search') !== null || !byId('reset').hidden, {search: null, ...WHOLE_TREE}],
    [address.get('time') !== null, {time: null}],
    [isOpen, {function: ''}],
  ];
  address.change(steps.find(([applies]) => applies)?.[1] ?? {});
}

function showAround(invert) {
  address.change({root: address.get('function') ?? data.function, invert, subzoom: null});
  scrollTo(0, 0);
  byId('flame').focus({preventScroll: true});
}

// A button that hides itself hands the focus on.
const thenFocus = (id, act) => () => {
  act();
  byId(id).focus({preventScroll: true});
};

document.title = `bpfsamp · ${data.titles[0]}`;
byId('titles').textContent = data.titles.join('\n');
byId('reset').onclick = thenFocus('flame', () => address.change(WHOLE_TREE));
byId('alltime').onclick = thenFocus('timeline', () => address.change({time: null}));
byId('close').onclick = thenFocus('flame', () => address.change({function: ''}));
byId('details').onclick = () => openFunction(view.focus.id);
byId('next').onclick = () => jumpToMatch(1);
byId('allcallers').onclick = () => showAround('1');
byId('allcallees').onclick = () => showAround(null);
byId('search').oninput = () => address.change({search: byId('search').value || null}, true);
matchMedia('(prefers-color-scheme: dark)').onchange = show;
addEventListener('resize', () => flame.paint());
addEventListener('keydown', event => {
  const isTyping = event.target === byId('search') || event.target.tagName === 'SELECT';
  if (!view || byId('history').contains(event.target) || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === 'Escape') stepBack();
  else if (event.key === 'Enter' && event.target === byId('search')) jumpToMatch(event.shiftKey ? -1 : 1);
  else if (event.key.toLowerCase() === 'n' && !isTyping) jumpToMatch(event.shiftKey ? -1 : 1);
  else if (event.key === '/' && !isTyping) byId('search').focus(), byId('search').select();
  else return;
  event.preventDefault();
});
show();
if (data.function && location.hash === '') byId('function').scrollIntoView();
