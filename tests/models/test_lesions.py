from models.tables.lesions import patient_numbers


def test_ids_that_differ_in_letter_case_or_spacing_are_one_patient():
    assert patient_numbers(["AB 12", "ab12", "A B  12", "AB13"]).tolist() == [0, 0, 0, 1]
