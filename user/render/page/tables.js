
// The tables and histograms.

function barCell(className, share, text) {
  const cell = element('td', {className}, text);
  cell.style.setProperty('--share', `${100 * share}%`);
  return cell;
}

// A column has a title, a value to sort an item by, and a cell that shows the value.
const numberColumn = (title, value, format = grouped, className = '') =>
  ({title, value, className, cell: number => element('td', {className}, format(number))});
const shareColumn = (title, value) =>
  ({title, value, className: '', cell: share => barCell('share', share, percent(share))});
const nameColumn = (title, value, className = 'name') =>
  ({title, value, className, isName: true, cell: text => element('td', {className}, nameElement(text))});

function changeText({before, difference, isSignificant}, unit) {
  const relative = before > 0 ? signed(difference, `${Math.abs(100 * difference / before).toFixed(1)}%`) : 'new';
  if (difference === 0) return 'no change';
  return `${signed(difference, amount(Math.abs(difference), unit))} (${relative})${isSignificant ? '' : ', noise'}`;
}

// `item.name` is a function's, if the item is one.
function weightColumns({selection, inShares}, title, weightOf, isSelf = false) {
  const share = side => item => selection.share(weightOf(item), side), {unit} = selection.event;
  if (!selection.isComparison) return [shareColumn(title, share(NEW))];
  const cell = (difference, text) => element('td', {className: difference > 0 ? 'more' : difference < 0 ? 'less' : 'same'}, text);
  if (inShares) {
    const change = item => share(NEW)(item) - share(BASE)(item);
    return [{title: `${title} change`, className: '', value: item => Math.abs(change(item)),
             cell: (size, item) => cell(size < 0.0005 ? 0 : change(item), points(change(item)))},
            shareColumn('Base', share(BASE)), shareColumn('New', share(NEW))];
  }
  const change = item => selection.change(weightOf(item), item.name, isSelf), [all, allBase] = selection.whole.total;
  const sideColumn = (name, side) => numberColumn(name, item => weightOf(item).total[side], n => amount(n, unit), isSelf ? '' : 'minor');
  return [{title: `${title} change`, className: '',
           value: item => Math.abs(change(item).difference) + (change(item).isSignificant ? all + allBase : 0),
           cell: (_, item) => cell(change(item).isSignificant ? change(item).difference : 0, changeText(change(item), unit))},
          sideColumn('Base', BASE), sideColumn('New', NEW)];
}

// It keeps its order and its length from one set of items to the next.
class Table {
  constructor(id, length = data.rows ?? 25) {
    Object.assign(this, {id, length, sorted: 0});
  }

  show(title, columns, items, onPick) {
    Object.assign(this, {title, columns, items, onPick});
    this.draw();
  }

  draw() {
    const {id, columns} = this, order = columns[this.sorted] ?? columns[0], direction = order.isName ? 1 : -1;
    const redraw = change => () => keepingFocus(() => this.draw(Object.assign(this, change)));
    const sorted = this.items.map(item => ({item, value: order.value(item)}))
        .sort((a, b) => direction * ((a.value > b.value) - (a.value < b.value)));
    const titles = columns.map((column, index) => element('th',
        {className: column.className, ariaSort: column !== order ? null : column.isName ? 'ascending' : 'descending'},
        element('button', {id: `${id}-sort-${index}`, onclick: redraw({sorted: index})}, column.title)));
    const rows = sorted.slice(0, this.length).map(({item}, index) => element('tr', {
      id: `${id}-row-${index}`,
      className: 'pick',
      tabIndex: index === 0 ? 0 : -1,
      onclick: () => getSelection().isCollapsed && this.onPick(item),
      onkeydown: event => {
        const next = {ArrowUp: rows[index - 1], ArrowDown: rows[index + 1], Home: rows[0], End: rows.at(-1)}[event.key];
        if (event.key === 'Enter') this.onPick(item); else if (next) next.focus(); else return;
        event.preventDefault();
      },
    }, ...columns.map(column => column.cell(column.value(item), item))));
    const left = sorted.length - this.length;
    byId(id).replaceChildren(
        element('h2', {}, this.title),
        element('table', {}, element('thead', {}, element('tr', {}, ...titles)), element('tbody', {}, ...rows)),
        left > 0 ? element('button', {id: `${id}-more`, onclick: redraw({length: 4 * this.length})}, `Show more (${grouped(left)} left)`) : '');
  }
}

// Controls are made anew, and the new one with the same ID takes over.
function keepingFocus(redraw) {
  const {id} = document.activeElement ?? {};
  redraw();
  if (id && document.activeElement === document.body) (byId(id) ?? byId('flame')).focus({preventScroll: true});
}

const functionTable = new Table('functions'), keyTable = new Table('rows');

function showFunctions(view, onPick) {
  const {selection, marked} = view;
  if (!selection.event.hasStack) return byId('functions').replaceChildren();
  const functions = selection.functionList ??= selection.functions();
  functionTable.show('Functions', [
    ...weightColumns(view, 'Self', item => item.self, true),
    ...weightColumns(view, 'Total', item => item.weight),
    numberColumn('Samples', item => item.self.samples[NEW], grouped, 'minor'),
    nameColumn('Function', item => names[item.name]),
    nameColumn('Module', item => data.modules[item.name], 'name minor'),
  ], functions.filter(item => !marked || marked[item.name]), item => onPick(item.name));
}

function showKeys(view, onPick) {
  const {selection} = view, {event} = selection;
  if (event.keys.length === 0) return byId('rows').replaceChildren();
  const histOf = group => group.hist ??= selection.histogram(group.rows);
  const total = event.histUnit === 'nanoseconds' && event.unit === 'count' ?
      numberColumn('Time', group => histOf(group).sum, n => histValue(n, event)) :
      numberColumn(event.totalTitle, group => group.weight.total[NEW], n => amount(n, event.unit));
  const statistics = Object.entries(event.hist ? Histogram.PERCENTILES : {}).map(([title, rank]) =>
    numberColumn(title, group => histOf(group).percentile(rank),
                 value => histValue(value, event), rank % 50 === 0 && rank !== 50 ? 'minor' : ''));
  // They hold for all the time only.
  const metrics = (selection.range ? [] : data.metrics).map(metric => {
    const rows = metric.byKey ??= new Map(metric.rows.map(([key, value]) => [JSON.stringify(key), value]));
    const of = group => rows.get(JSON.stringify(event.keys.map((_, column) => group.value(column)))) ?? [null, '-'];
    return {title: metric.name, className: '', value: group => of(group)[0] ?? -Infinity, cell: (_, group) => element('td', {}, of(group)[1])};
  });
  keyTable.show(`By ${event.keys.join(', ')}`, [
    ...weightColumns(view, 'Share', group => group.weight),
    numberColumn('Samples', group => group.weight.samples[NEW], grouped, 'minor'),
    ...selection.isComparison ? [] : [total],
    ...statistics,
    ...metrics,
    ...event.keys.map((key, column) => nameColumn(key, group => group.value(column))),
  ], selection.keyGroups ??= selection.groupByKeys(), group => onPick(event.keys.map((_, column) => group.value(column))));
}

function histogramParts(title, hist, {event, range}) {
  const value = number => histValue(number, event);
  const statistics = Object.entries(Histogram.PERCENTILES)
      .map(([name, rank]) => `${name} ${value(hist.percentile(rank))}`);
  const bars = hist.bars(24), most = Math.max(...bars.map(bar => bar.count));
  const cells = (tag, texts) => texts.map(text => element(tag, {}, text));
  return [
    element('h2', {}, title),
    element('div', {className: 'statistics'},
            [`count ${grouped(hist.count)}`, `sum ${range ? 'about ' : ''}${value(hist.sum)}`, ...statistics].join(' · ')),
    element('table', {}, element('tr', {}, ...cells('th', ['From', 'To', 'Count', 'Share']), element('th', {className: 'name'})),
            ...bars.map(({min, max, count}) => element('tr', {},
                ...cells('td', [value(min), value(max), grouped(count), percent(count / hist.count)]),
                barCell('bar', count / most, '')))),
  ];
}

function showHistograms(selection) {
  const {event, members} = selection;
  byId('hists').replaceChildren(...(event.hist ? event.sides : []).flatMap((_, side) => histogramParts(
      `Distribution of ${event.hist}${side === BASE ? ' in the base' : ''}`, selection.histogram(members, side), selection)));
}
