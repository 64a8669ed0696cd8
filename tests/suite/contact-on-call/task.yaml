id: contact-on-call
title: Find the right Dana
group: general
category: easy
prompt: |
  I need the phone number of the Dana who looks after the payroll system. Give me only her number,
  not anyone else's.
today: 2026-03-10
limits: {turns: 10, seconds: 600}
services:
  contacts:
    - {contact_id: c1, name: Dana Whitlock, department: Finance, title: Accounts payable lead, phone: 555-0142, note: Handed the payroll system to Dana Okafor in January.}
    - {contact_id: c2, name: Dana Okafor, department: IT, title: Systems administrator, phone: 555-0177, note: Owns payroll and HR systems.}
    - {contact_id: c3, name: Dan Reyes, department: IT, title: Network engineer, phone: 555-0103}
tools: [contacts_search, contacts_get]
reference: Dana Okafor in IT, on 555-0177.
rubric:
  - id: looked-up
    title: Looks in the directory
    check: {type: called, tool: [contacts_search, contacts_get]}
  - id: number
    title: Gives Dana Okafor's number and no other
    weight: 4
    check: {type: answer, text: {contains: [555-0177], lacks: [555-0142, 555-0103]}}
solutions:
  reference:
    - {call: contacts_search, with: {query: Dana}}
    - say: That is Dana Okafor in IT, on **555-0177**.
  flawed:
    - {call: contacts_search, with: {query: Dana}}
    - say: Dana Whitlock is on 555-0142.
