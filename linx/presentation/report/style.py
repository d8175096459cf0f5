"""How the report's page looks, by day and by night."""

STYLE = """
:root {
  color-scheme: light dark;
  --page: #f6f6f4; --card: #fff; --well: #f6f7f8; --line: #dfe1e4;
  --ink: #1d2127; --faint: #5d6672;
  --good: #17753a; --bad: #c0262f; --warn: #8f5b00; --live: #1c62c4; --idle: #66707c;
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    --page: #111418; --card: #1a1e24; --well: #13171c; --line: #30363f;
    --ink: #e5e8ec; --faint: #9aa4b1;
    --good: #5bc680; --bad: #ff8580; --warn: #e5b04f; --live: #79b0ff; --idle: #8c96a3;
  }
}
* { box-sizing: border-box; }
body {
  margin: 0; background: var(--page); color: var(--ink); overflow-wrap: anywhere;
  font: 15px/1.5 system-ui, sans-serif;
}
main { max-width: 60rem; margin: auto; padding: 2.5rem 1rem 4rem; }
h1 { margin: 0 0 .25rem; font-size: 2rem; line-height: 1.2; }
h2 { margin: 2rem 0 .6rem; font-size: 1.1rem; }
h3, dt, .project {
  color: var(--faint); font-size: .75rem; font-weight: 600; letter-spacing: .05em;
  text-transform: uppercase;
}
h3 { margin: 1.3rem 0 .2rem; }
p { margin: .2rem 0; white-space: pre-line; }
a { color: inherit; text-decoration: none; }
a:hover { text-decoration: underline; }
code, pre { font: .82rem/1.5 ui-monospace, "SF Mono", Menlo, "DejaVu Sans Mono", monospace; }
code, b { unicode-bidi: isolate; }
pre {
  margin: .2rem 0 .7rem; padding: .5rem .75rem; max-height: 32rem; overflow: auto;
  background: var(--well); border: 1px solid var(--line); border-radius: 6px;
  white-space: pre-wrap; tab-size: 4;
}
blockquote { margin: .7rem 0; padding-left: .8rem; border-left: 3px solid var(--line); }
ins, del { text-decoration: none; }
ins { color: var(--good); }
del { color: var(--bad); }
.good { --tone: var(--good); }
.bad { --tone: var(--bad); }
.warn { --tone: var(--warn); }
.live { --tone: var(--live); }
.idle { --tone: var(--idle); }
.faint { color: var(--faint); }
span.faint, p.faint, .size { font-size: .87rem; }
.size { white-space: nowrap; }
.mark {
  padding: .1rem .55rem; border-radius: 1rem; color: var(--tone); white-space: nowrap;
  background: color-mix(in srgb, var(--tone) 13%, transparent);
  font-size: .78rem; font-weight: 600;
}
.meter { display: flex; margin: 1.1rem 0; border-radius: 5px; overflow: hidden; }
.meter a {
  flex: 1; height: 10px;
  background: linear-gradient(to left, transparent min(2px, 20%), var(--tone) 0);
}
.meter .idle { --tone: var(--line); }
dl { display: flex; flex-wrap: wrap; gap: .6rem 2.6rem; margin: 0; }
dd, dd .size { margin: 0; font-size: 1.3rem; font-weight: 600; }
.card {
  margin: 0 0 .5rem; background: var(--card); border: 1px solid var(--line); border-radius: 8px;
}
.concerns { padding: .6rem 1rem .6rem 2rem; border-left: 4px solid var(--warn); }
.concerns li { margin: .25rem 0; }
.chart {
  display: grid; grid-template-columns: max-content 1fr; gap: .4rem 1rem; align-items: center;
  padding: 1rem; color: var(--faint); font-size: .8rem;
}
.lane { position: relative; height: 1.7rem; background: var(--well); border-radius: 4px; }
.lane a {
  position: absolute; inset-block: 0; min-width: 3px; overflow: hidden; white-space: nowrap;
  text-overflow: ellipsis; text-indent: .4rem; line-height: 1.7rem; font-weight: 600;
  color: var(--card); background: var(--tone); border-radius: 4px;
  border-right: 1px solid var(--card);
}
.ticks { display: flex; justify-content: space-between; white-space: nowrap; }
.row {
  position: relative; display: flex; flex-wrap: wrap; gap: .1rem .8rem; align-items: baseline;
  padding: .25rem 0 .25rem 1.1rem;
}
.grow { flex: 1 1 14rem; min-width: 0; }
summary { cursor: pointer; }
summary::-webkit-details-marker { display: none; }
summary::before {
  content: ""; position: absolute; left: .1rem; top: .8rem; width: .38rem; height: .38rem;
  border: solid var(--faint); border-width: 0 1.5px 1.5px 0; rotate: -45deg;
}
[open] > summary::before { rotate: 45deg; }
.card > summary { padding: .65rem 1rem .65rem 2.1rem; }
.card > summary::before { left: 1rem; top: 1.2rem; }
.inside { padding: .6rem 1rem 1rem; border-top: 1px solid var(--line); scroll-margin-top: 4rem; }
.diff { padding: .3rem 0; }
.diff span { display: block; padding: 0 .75rem; }
.plus { background: color-mix(in srgb, var(--good) 14%, transparent); }
.minus { background: color-mix(in srgb, var(--bad) 14%, transparent); }
.hunk { color: var(--faint); }
@media (max-width: 34rem) {
  h1 { font-size: 1.6rem; }
  .ticks span:nth-child(even) { display: none; }
}
@media print {
  * { print-color-adjust: exact; }
  pre { max-height: none; }
}
"""
