'use strict';

// Numbers and names for people. Names reach the page as text nodes only, never as markup.

const byId = id => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const grouped = new Intl.NumberFormat('en', {maximumFractionDigits: 2}).format;
const samplesText = count => `${grouped(count)} sample${count === 1 ? '' : 's'}`;
const signed = (number, text) => `${number > 0 ? '+' : number < 0 ? '-' : ''}${text}`;

function percent(share) {
  if (share > 0 && share < 0.0005) return '<0.1%';
  if (share < 1 && share >= 0.9995) return '>99.9%';
  return `${(100 * share).toFixed(1)}%`;
}

const points = change => Math.abs(change) < 0.0005 ? '0.0' : signed(change, Math.abs(100 * change).toFixed(1));

function amount(total, unit) {
  if (total < 0) return `-${amount(-total, unit)}`;
  if (unit === 'bytes') {
    const step = Math.floor(Math.log2(total) / 10);
    return total < 1e4 ? `${grouped(Math.round(total))} B` : `${(total / 1024 ** step).toFixed(1)} ${'KMGTPE'[step - 1]}iB`;
  }
  if (unit !== 'nanoseconds') return grouped(total < 100 ? total : Math.round(total));
  if (total >= 1e9) return `${(total / 1e9).toFixed(2)} s`;
  if (total >= 1e6) return `${(total / 1e6).toFixed(1)} ms`;
  return total >= 1e3 ? `${(total / 1e3).toFixed(total >= 1e5 ? 0 : 1)} us` : `${Math.round(total)} ns`;
}

// Past 2^53 the page has lost digits, and shows none that it does not have.
function histValue(value, event) {
  if (Number.isNaN(value)) return '-';
  if (event.histUnit === 'nanoseconds') return amount(value, event.histUnit);
  return !event.isFloat && Number.isSafeInteger(value) ? grouped(value) : value.toPrecision(5);
}

// Follows user/render/grid.cpp: template arguments become ellipses, the deepest first.
function foldTemplates(name, room) {
  let folded = name;
  for (let kept = 3; kept >= 0 && folded.length > room; kept--) {
    const open = [];
    let depth = 0;
    folded = '';
    for (let i = 0; i < name.length; i++) {
      if (name[i] === '>' && open.length > 0 && name[i - 1] !== '-' && open.pop() && depth-- === kept + 1) folded += '…';
      if (depth <= kept) folded += name[i];
      if (name[i] !== '<' || name.endsWith('operator', i) || name.endsWith('operator<', i)) continue;
      open.push(i > 0 && name[i - 1] !== '.');
      if (open.at(-1)) depth++;
    }
    if (open.length > 0) return name;
  }
  return folded;
}

// Namespaces and packages go next, since neighbours share them, and the method's name last.
function fitName(whole, room) {
  const scope = /^((\w+(<…>)?|\(anonymous namespace\))::|([a-z]\w*\.)+(?=[A-Z]\S*\.)|[\w.-]+\/)/;
  let name = foldTemplates(whole, room);
  while (name.length > room && scope.test(name)) name = name.replace(scope, '');
  if (name.length <= room) return name;
  const tail = room < 12 ? 0 : Math.floor(room / 2);
  return `${name.slice(0, room - 1 - tail)}…${name.slice(name.length - tail)}`;
}

// Where it does not fit, its middle gives way.
function nameElement(whole) {
  const name = foldTemplates(whole, 100), cut = name.length - Math.min(16, name.length >> 1);
  return element('div', {className: 'fitted', title: whole},
                 element('span', {}, name.slice(0, cut)), element('span', {}, name.slice(cut)));
}
