CREATE VIEW treatments AS
SELECT p.patient_id, p.issuer, t.*
FROM patients p
JOIN analyses a ON a.id = p.analysis,
    jsonb_to_recordset(a.result -> 'treatments') AS t(
        label text, plan_uid text, dose_uids text[], date date, time_point text, plan_date date, approval text,
        lesions text[], whole_brain boolean, planned_fractions integer, delivered_fractions integer,
        prescription_gy float8, prescriptions jsonb, planned_max_gy float8, basis text, set_aside text, doubts text[],
        summary text
    );

CREATE INDEX ON decisions (id) WHERE decision ->> 'every_named' IS NOT NULL;

-- The earlier release had analysed all of a patient's objects and decisions up to `seen_until`.
CREATE TABLE upgrades (patient bigint PRIMARY KEY REFERENCES patients, seen_until timestamptz NOT NULL);

-- A report of the earlier release that stands, with those later revisions that only mark it as reviewed.
-- `fingerprint` is that of its inputs under today's rules, and `changes` is what they would report otherwise.
CREATE TABLE kept_reports (
    patient bigint NOT NULL REFERENCES patients,
    kind text NOT NULL,
    time_point text NOT NULL,
    revision integer NOT NULL,
    algorithm text NOT NULL,
    fingerprint text NOT NULL,
    series_uid text NOT NULL,
    changes text[] NOT NULL,
    PRIMARY KEY (patient, kind, time_point)
);
CREATE INDEX ON kept_reports (patient) WHERE changes <> '{}';

INSERT INTO upgrades
SELECT p.id, CASE
    WHEN EXISTS (SELECT FROM jobs WHERE patient = p.id AND stage = 'report' AND wanted <> done)
    THEN greatest(a.analysed_at, (SELECT max(issued_at) FROM reports WHERE patient = p.id AND kind = 'adaptation'))
    ELSE clock_timestamp() END
FROM patients p JOIN analyses a ON a.id = p.analysis WHERE EXISTS (SELECT FROM reports WHERE patient = p.id);

-- With no plan, `delivered` alone meant a part of the fractions that the schedule gave the dose, and now means all of
-- them. So that such a decision keeps its meaning, it gains the number that its patient's analysis had assumed.
ALTER TABLE decisions DISABLE TRIGGER never_overwritten;
UPDATE decisions d SET decision = d.decision || jsonb_build_object('planned', assumed[2]::integer)
FROM patients p JOIN analyses a ON a.id = p.analysis,
    jsonb_path_query(a.result, '$.time_points[*].notes[*]') AS note,
    regexp_match(note #>> '{}', '^No plan gives the fractions of dose (.+), so the schedule''s (\d+) are assumed') AS assumed
WHERE d.patient = p.id AND d.decision ->> 'kind' = 'fractions' AND d.decision ->> 'planned' IS NULL
    AND d.decision ->> 'dose' = assumed[1] AND (d.decision ->> 'delivered')::integer BETWEEN 1 AND assumed[2]::integer;
ALTER TABLE decisions ENABLE TRIGGER never_overwritten;

INSERT INTO jobs AS j (patient, stage, live, due_at)
SELECT id, 'report', false, now() FROM patients WHERE analysis IS NOT NULL
ON CONFLICT (patient, stage) DO UPDATE
    SET wanted = j.wanted + 1, live = j.live AND j.wanted <> j.done, due_at = least(j.due_at, excluded.due_at);
