"""arXiv's names for its categories, and the parents that group them."""

CATEGORY_NAMES = {
    "astro-ph": "Astrophysics",
    "cond-mat.dis-nn": "Disordered Systems and Neural Networks",
    "cond-mat.mes-hall": "Mesoscale and Nanoscale Physics",
    "cond-mat.mtrl-sci": "Materials Science",
    "cond-mat.other": "Other Condensed Matter",
    "cond-mat.soft": "Soft Condensed Matter",
    "cond-mat.stat-mech": "Statistical Mechanics",
    "cond-mat.str-el": "Strongly Correlated Electrons",
    "cond-mat.supr-con": "Superconductivity",
    "cs.IT": "Information Theory",
    "gr-qc": "General Relativity and Quantum Cosmology",
    "hep-ex": "High Energy Physics - Experiment",
    "hep-lat": "High Energy Physics - Lattice",
    "hep-ph": "High Energy Physics - Phenomenology",
    "hep-th": "High Energy Physics - Theory",
    "math-ph": "Mathematical Physics",
    "math.AG": "Algebraic Geometry",
    "math.AP": "Analysis of PDEs",
    "math.CA": "Classical Analysis and ODEs",
    "math.CO": "Combinatorics",
    "math.DG": "Differential Geometry",
    "math.DS": "Dynamical Systems",
    "math.FA": "Functional Analysis",
    "math.GT": "Geometric Topology",
    "math.NT": "Number Theory",
    "math.OA": "Operator Algebras",
    "math.PR": "Probability",
    "math.QA": "Quantum Algebra",
    "math.RT": "Representation Theory",
    "nucl-ex": "Nuclear Experiment",
    "nucl-th": "Nuclear Theory",
    "physics.atom-ph": "Atomic Physics",
    "physics.gen-ph": "General Physics",
    "physics.optics": "Optics",
    "quant-ph": "Quantum Physics",
}

# The four hep- archives share a parent, as do the two nucl- archives.
_PARENT_OF_ARCHIVE = {
    "astro-ph": "Astrophysics",
    "cond-mat": "Condensed Matter",
    "cs": "Computer Science",
    "gr-qc": "General Relativity and Quantum Cosmology",
    "hep-ex": "High Energy Physics",
    "hep-lat": "High Energy Physics",
    "hep-ph": "High Energy Physics",
    "hep-th": "High Energy Physics",
    "math-ph": "Mathematical Physics",
    "math": "Mathematics",
    "nucl-ex": "Nuclear Physics",
    "nucl-th": "Nuclear Physics",
    "physics": "Physics",
    "quant-ph": "Quantum Physics",
}


def parent_of(category: str) -> str:
    return _PARENT_OF_ARCHIVE[category.partition(".")[0]]
